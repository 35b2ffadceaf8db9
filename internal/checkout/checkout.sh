# Checks the ref $2 of the repository at $1 out in the working folder, with $3 commits of history unless that is 0. The
# folder may hold the .git of an earlier checkout, whose objects are then not fetched again.
set -euo pipefail
url=$1 ref=$2 depth=()
[[ $3 == 0 ]] || depth=(--depth "$3")
export GIT_TERMINAL_PROMPT=0 GIT_ALLOW_PROTOCOL=http:https GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/tmp/gitconfig

# A submodule that is named by SSH on the same host is fetched as the repository is.
site=${url%%://*}://$(cut -d/ -f3 <<< "$url")/
host=$(cut -d/ -f3 <<< "$url" | cut -d: -f1)
rewritten=$(git ls-remote --get-url "$site")
git config --global "url.$rewritten.insteadOf" "git@$host:"
git config --global --add "url.$rewritten.insteadOf" "ssh://git@$host/"
git config --global fetch.unpackLimit 1
git config --global init.templateDir ''
git config --global init.defaultBranch main
git config --global gc.auto 0
git config --global maintenance.auto false

earlier=
if [[ -d .git ]]; then
  earlier=yes
  git update-ref refs/sandtrail/earlier HEAD
  rm .git/config .git/index
fi
git init --quiet
git remote add origin "$url"
# The files keep their times when they are copied to a job's box, but not their inodes.
git config core.checkStat minimal
git config core.trustctime false

source=
listing=$(git ls-remote --symref origin "${ref:-HEAD}" "refs/heads/$ref" "refs/tags/$ref")
for candidate in "refs/heads/$ref" "refs/tags/$ref" "${ref:-HEAD}"; do
  while IFS=$'\t' read -r id name; do
    if [[ -z $source && $name == "$candidate" ]]; then
      source=$name
      [[ $id != 'ref: '* ]] || source=${id#ref: }
    fi
  done <<< "$listing"
done

fetch() { git fetch --quiet --force --no-recurse-submodules --update-head-ok "$@"; }
if [[ -n $source ]]; then
  fetch "${depth[@]}" origin "$source:refs/sandtrail/wanted"
elif [[ $ref =~ ^[0-9a-fA-F]{40}$ ]] && fetch "${depth[@]}" origin "$ref:refs/sandtrail/wanted" 2> /dev/null; then
  :
elif [[ $ref =~ ^[0-9a-fA-F]{7,40}$ ]] && { fetch --tags origin || exit; } && git rev-parse --quiet --verify "$ref^{commit}" > /dev/null; then
  git update-ref refs/sandtrail/wanted "$ref^{commit}"
else
  echo "fatal: it has no branch, tag or commit ${ref:-at all}" >&2
  exit 1
fi

commit=$(git rev-parse 'refs/sandtrail/wanted^{commit}')
git checkout --quiet --force --detach "$commit"
# Only the commit's own history stays, whatever was fetched before.
git for-each-ref --format='delete %(refname)' refs/heads refs/remotes refs/sandtrail | git update-ref --stdin
git for-each-ref --format='delete %(refname)' --no-merged HEAD refs/tags | git update-ref --stdin
if [[ $source == refs/heads/* ]]; then
  branch=${source#refs/heads/}
  git update-ref "refs/remotes/origin/$branch" "$commit"
  git checkout --quiet --track -b "$branch" "refs/remotes/origin/$branch"
fi

if [[ -f .gitmodules ]]; then
  update() { git submodule --quiet update --init --recursive --force "${depth[@]}"; }
  # An earlier copy of a submodule may be of another repository.
  if [[ ! -d .git/modules ]]; then
    update
  elif ! update 2> /dev/null; then
    git submodule --quiet deinit --all --force
    rm -rf .git/modules
    update
  fi
  git submodule --quiet sync --recursive
fi

if [[ -d .git/modules ]]; then
  used=$(git submodule --quiet foreach --recursive git rev-parse --absolute-git-dir)
  find "$PWD/.git/modules" -name HEAD -type f -print0 | while IFS= read -r -d '' head; do
    if [[ -d ${head%/HEAD}/objects ]] && ! grep -qxF "${head%/HEAD}" <<< "$used"; then
      rm -rf "${head%/HEAD}"
    fi
  done || : # find may miss what has just been removed.
fi
rm -rf .git/logs .git/FETCH_HEAD .git/ORIG_HEAD
[[ -z $earlier && -n $source ]] || git -c gc.writeCommitGraph=false gc --quiet --prune=now
