# Compiles sources into $1/main.dll. Calling the compiler itself takes a fraction of the time of `dotnet build`.
set -e
shopt -s extglob
out=$1
shift
DOTNET_ROOT=${DOTNET_ROOT:-$(dirname "$(realpath "$(command -v dotnet)")")}
references=("$DOTNET_ROOT"/packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll)
frameworks=("$DOTNET_ROOT"/shared/Microsoft.NETCore.App/*)
printf '{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "%s"}}}' "${frameworks[0]##*/}" >"$out/main.runtimeconfig.json"
# These are the namespaces that a new console project imports unasked.
printf 'global using System%s;\n' '' .IO .Linq .Net.Http .Threading .Threading.Tasks .Collections.Generic >"$out/usings.cs"
# A project's build folders hold generated sources, which would be there twice.
for argument; do
  shift
  [[ $argument == /sandbox/@(|*/)@(obj|bin)/* ]] || set -- "$@" "$argument"
done
DOTNET_TieredPGO=0 exec dotnet "$DOTNET_ROOT"/sdk/*/Roslyn/bincore/csc.dll -nologo -optimize -unsafe -nullable:annotations \
  "-out:$out/main.dll" "${references[@]/#/-r:}" "$out/usings.cs" "$@"
