# Runs pi on the prompt in the file $1, with the note $2, the transcript's file $3, the folder of skills $4 unless that is
# empty, and any further arguments as its flags.
set -euo pipefail
prompt=$1 note=$2 transcript=$3 skills=$4
shift 4
# The image's own programs come first, so that the agent's commands get a repository's versions.
PATH=$PATH:/opt/agent/bin
pi=(/opt/agent/bin/node /opt/agent/bin/pi)
if [[ ! -e ${pi[1]} ]]; then
  pi=(pi)
  type pi > /dev/null 2>&1 || { echo "this image has no agent; a workspace gets one if it is opened with the runtime agent" >&2; exit 127; }
fi
if [[ -n $skills ]]; then
  [[ -d $skills ]] || { echo "the folder of skills $skills does not exist" >&2; exit 2; }
  set -- --skill "$skills" "$@"
fi
export PI_CODING_AGENT_DIR=/tmp/pi
mkdir -p "$PI_CODING_AGENT_DIR"

# Each credential becomes the provider of the same name. pi wants a key, and the guard replaces it.
# A provider that pi does not know is taken to speak OpenAI's chat API, for the model in --model.
model='' provider='' last=
for word in "$@"; do
  case $last in --model) model=$word ;; --provider) provider=$word ;; esac
  last=$word
done
jq --null-input --arg all "${SANDTRAIL_CREDENTIALS:-}" --arg model "$model" '
  def known: ["anthropic", "openai", "google", "mistral", "groq", "cerebras", "xai", "openrouter", "deepseek", "fireworks", "huggingface"];
  {providers: ($all | split(" ") | map(split("=") as [$name, $url] | {key: $name, value: ({baseUrl: $url, apiKey: "held-by-sandtrail"} +
    if known | index($name) then {} else {api: "openai-completions", models: [{id: ($model | ltrimstr($name + "/") | sub("^$"; "default"))}]} end)})
    | from_entries)}' > "$PI_CODING_AGENT_DIR/models.json"
if [[ -f /sandbox/.pi/models.json ]]; then
  merged=$(jq --slurp '.[0] * .[1]' "$PI_CODING_AGENT_DIR/models.json" /sandbox/.pi/models.json)
  echo "$merged" > "$PI_CODING_AGENT_DIR/models.json"
fi
if [[ -z $provider && $model != */* && -n ${SANDTRAIL_CREDENTIALS:-} && -n $model ]]; then
  set -- --provider "${SANDTRAIL_CREDENTIALS%%=*}" "$@"
fi

# The prompt goes in on standard input, where a leading - or @ means nothing. The job's own input follows it.
exec "${pi[@]}" --offline --session "$transcript" --append-system-prompt "$note" "$@" --print < <(cat "$prompt"; printf '\n\n'; cat)
