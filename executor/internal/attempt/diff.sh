# Prints, as a patch, how the working folder and its submodules differ from the commit $1. With a second argument it
# notes how they are instead, and later patches leave out each file that is still as it was then.
set -euo pipefail
export LC_ALL=C
type git &> /dev/null || { echo "as the image has no git" >&2; exit 127; }
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
printf '%s\n' __pycache__/ .pytest_cache/ node_modules/ > "$scratch/ignored"
# An index of our own leaves the job's as it is.
export GIT_INDEX_FILE=$scratch/index

note=${2:-}

print_changes() {
  local commit=$1 prefix=$2 kind id path noted
  noted=$(git rev-parse --git-path sandtrail-prepared)
  rm -f "$GIT_INDEX_FILE"
  git read-tree "$commit"
  git -c core.excludesFile="$scratch/ignored" add --all
  if [[ -n $note ]]; then
    git write-tree > "$noted"
  else
    if [[ -s $noted ]] && git cat-file -e "$(< "$noted")"; then
      git diff-index --cached -z --name-only "$(< "$noted")" | sort -z > "$scratch/since"
      git diff-index --cached -z --name-only "$commit" | sort -z | comm -z -23 - "$scratch/since" |
        xargs -0 -r git --literal-pathspecs reset --quiet "$commit" --
    fi
    git diff-index --cached --patch --binary --ignore-submodules --src-prefix="a/$prefix" --dst-prefix="b/$prefix" "$commit"
  fi
  git ls-tree -r -z "$commit" | { grep -z '^160000 ' || :; } | while IFS=$' \t' read -r -d '' _ kind id path; do
    if [[ $kind == commit && -e $path/.git ]]; then
      (cd "./$path" && print_changes "$id" "$prefix$path/")
    fi
  done
}
print_changes "$1" ''
