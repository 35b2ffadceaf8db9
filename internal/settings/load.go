package settings

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

const (
	prefix = "SANDTRAIL_"
	// Viper's own delimiter is the dot, which the name of a runtime may hold.
	delimiter = "::"
	// keyAnnotation holds the key of the setting that a flag sets.
	keyAnnotation = "setting"
)

// Bind marks a flag as the one for a setting, such as "pool.size".
func Bind(flags *pflag.FlagSet, flag, key string) {
	_ = flags.SetAnnotation(flag, keyAnnotation, []string{strings.ReplaceAll(key, ".", delimiter)})
}

// Load reads the settings. The file is the one that the flag "config" or SANDTRAIL_CONFIG names, or else the
// user's or the system's sandtrail/config.yaml. If nothing names a fleet, a running `worker dev` is used.
func Load(flags *pflag.FlagSet) (*Settings, error) {
	v := viper.NewWithOptions(viper.KeyDelimiter(delimiter))
	keys := map[string]string{}
	collectKeys(reflect.TypeFor[Settings](), "", keys)
	for variable, key := range keys {
		v.MustBindEnv(key, variable)
	}
	flags.Visit(func(flag *pflag.Flag) {
		if key := flag.Annotations[keyAnnotation]; key != nil {
			v.Set(key[0], flag.Value.String())
		}
	})
	named, _ := flags.GetString("config")
	file := cmp.Or(named, os.Getenv(prefix+"CONFIG"), defaultConfigFile())
	if file != "" {
		v.SetConfigFile(file)
		v.SetConfigType("yaml")
		if err := v.ReadInConfig(); err != nil {
			return nil, fmt.Errorf("read %s: %w", file, err)
		}
	}
	// Only `worker dev` has the flag --dir. It starts its own stack, so it must not inherit the settings of a running
	// one.
	if !v.IsSet("database_url") && !v.IsSet("api_url") && flags.Lookup("dir") == nil {
		dev, _ := ReadEnvFile(filepath.Join(DevDir(), "env"))
		for variable, value := range dev {
			if key := keys[variable]; key != "" {
				v.SetDefault(key, value)
			}
		}
	}

	s := defaults()
	var unused mapstructure.Metadata
	err := v.Unmarshal(&s, func(c *mapstructure.DecoderConfig) {
		c.TagName, c.Metadata = "json", &unused
		c.DecodeHook = mapstructure.ComposeDecodeHookFunc(
			scalarsAsText, witnessFromText, mapstructure.TextUnmarshallerHookFunc(), mapstructure.StringToWeakSliceHookFunc(","))
	})
	if bad, ok := errors.AsType[*mapstructure.DecodeError](err); ok {
		err = fmt.Errorf("%s: %w", bad.Name(), bad.Unwrap())
	}
	if len(unused.Unused) > 0 {
		return nil, fmt.Errorf("%s: unknown setting %s", file, strings.Join(unused.Unused, ", "))
	}
	if err = cmp.Or(err, s.check()); err != nil {
		return nil, fmt.Errorf("setting %w", err)
	}
	return &s, nil
}

// collectKeys maps each setting's variable to its key.
func collectKeys(t reflect.Type, path string, keys map[string]string) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Type.Kind() == reflect.Struct {
			collectKeys(field.Type, path+name+delimiter, keys)
		} else if field.Type.Kind() != reflect.Map {
			keys[prefix+strings.ToUpper(strings.ReplaceAll(path+name, delimiter, "_"))] = path + name
		}
	}
}

// scalarsAsText passes numbers to UnmarshalText as text, so that a size or duration without a unit is rejected instead
// of read as bytes or nanoseconds.
func scalarsAsText(_, to reflect.Type, value any) (any, error) {
	if reflect.PointerTo(to).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return fmt.Sprint(value), nil
	}
	return value, nil
}

func defaultConfigFile() string {
	own, _ := os.UserConfigDir()
	for _, dir := range []string{own, "/etc"} {
		file := filepath.Join(dir, "sandtrail", "config.yaml")
		if _, err := os.Stat(file); err == nil && dir != "" {
			return file
		}
	}
	return ""
}
