# Prints, as a patch, how the working folder and its submodules differ from the commit $1.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
printf '%s\n' __pycache__/ .pytest_cache/ node_modules/ > "$scratch/ignored"
# An index of our own leaves the job's as it is.
export GIT_INDEX_FILE=$scratch/index

print_changes() {
  local commit=$1 prefix=$2 kind id path
  rm -f "$GIT_INDEX_FILE"
  git read-tree "$commit"
  git -c core.excludesFile="$scratch/ignored" add --all
  git diff-index --cached --patch --binary --ignore-submodules --src-prefix="a/$prefix" --dst-prefix="b/$prefix" "$commit"
  git ls-tree -r -z "$commit" | { grep -z '^160000 ' || :; } | while IFS=$' \t' read -r -d '' _ kind id path; do
    if [[ $kind == commit && -e $path/.git ]]; then
      (cd "./$path" && print_changes "$id" "$prefix$path/")
    fi
  done
}
print_changes "$1" ''
