package settings_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
)

func load(t *testing.T, yaml string, args ...string) (*settings.Settings, error) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	flags := pflag.NewFlagSet("", pflag.PanicOnError)
	flags.String("config", path, "")
	flags.Int("slots", 0, "")
	settings.Bind(flags, "slots", "slots")
	if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil || flags.Parse(args) != nil {
		t.Fatal(err)
	}
	return settings.Load(flags)
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	t.Setenv("SANDTRAIL_SLOTS", "2")
	t.Setenv("SANDTRAIL_CEILINGS_MEMORY", "1GiB")
	t.Setenv("SANDTRAIL_POOL_WARM", "node,bash")
	yaml := "\uFEFFslots: 3\r\nhost: filed\r\nceilings: {memory: 2GiB, processes: 9}\r\n" +
		"runtimes:\r\n  python: {image: mine}\r\n  ruby3.3: {image: ruby, file_name: a.rb, run: [ruby, '{file}'], env: [Mixed=Case]}\r\n"
	s, err := load(t, yaml, "--slots", "0")
	if err != nil {
		t.Fatal(err)
	}
	if s.Slots != 0 || s.Host != "filed" || s.Ceilings.Memory != job.GiB || s.Ceilings.Processes != 9 || s.Ceilings.Wall == 0 || len(s.Pool.Warm) != 2 {
		t.Errorf("got %+v", s)
	}
	if python := s.Runtimes["python"]; python.Image != "mine" || python.FileName != "main.py" || s.Runtimes["ruby3.3"].Env[0] != "Mixed=Case" {
		t.Errorf("got %+v", s.Runtimes)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for yaml, want := range map[string]string{
		"slotz: 1":                      "unknown setting slotz",
		"pool: {sise: 1}":               "unknown setting pool.sise",
		"ceilings: {memory: 512}":       `ceilings.memory: "512" is not a positive size`,
		"lease: 10":                     "lease:",
		"slots: many":                   "slots:",
		"runtimes: {tcl: {image: a}}":  "runtimes.tcl: image, file_name and run are required",
		"runtimes: {bash: {imgae: a}}":  "imgae",
		"slots: 1\n  host: misindented": "line 2",
	} {
		if _, err := load(t, yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", yaml, err, want)
		}
	}
}

func TestEnvFileKeepsAnyValue(t *testing.T) {
	path, value := filepath.Join(t.TempDir(), "env"), `it's "$HOME" \ a=b`
	if err := settings.WriteEnvFile(path, map[string]string{"A": value}); err != nil {
		t.Fatal(err)
	}
	if got, err := settings.ReadEnvFile(path); err != nil || got["A"] != value {
		t.Errorf("got %q, %v", got, err)
	}
}
