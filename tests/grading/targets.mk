.PHONY: test-evalplus
EVALPLUS := .tools/evalplus-0.3.1

test-evalplus: setup $(EVALPLUS)/installed ## Compare scores and speed with the evalplus package; PROBLEMS names files of HumanEval+ or MBPP+
	@test -n '$(PROBLEMS)' || { echo "Name the data sets, as in PROBLEMS='HumanEvalPlus.jsonl.gz MbppPlus.jsonl.gz'." >&2; exit 1; }
	CGO_ENABLED=0 go run ./bench -only evalplus -evalplus-python $(EVALPLUS)/bin/python -evalplus-problems '$(PROBLEMS)' $(BENCH)

# Most of the package's dependencies serve to generate samples, so only those that its evaluator imports are installed.
$(EVALPLUS)/installed:
	python3 -m venv $(EVALPLUS)
	$(EVALPLUS)/bin/pip install --quiet appdirs datasets fire multipledispatch numpy psutil rich tempdir termcolor tqdm tree-sitter tree-sitter-python wget
	$(EVALPLUS)/bin/pip install --quiet --no-deps evalplus==0.3.1
	touch $@
