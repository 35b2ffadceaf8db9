package settings

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandtrail/sandtrail/netguard"
)

// Credential is a netguard.Credential whose value may be in a file or in a variable of the worker's.
type Credential struct {
	URL       string   `json:"url"`
	Header    string   `json:"header"`
	Prefix    string   `json:"prefix"`
	Value     string   `json:"value"`
	ValueFile string   `json:"value_file"`
	ValueEnv  string   `json:"value_env"`
	Tenants   []string `json:"tenants"`
	CA        string   `json:"ca"`
	// Variable gives the job its local base URL. It defaults to NAME_BASE_URL.
	Variable string `json:"variable"`
	// Username has the value sent as the password of Basic authentication, which git's servers take.
	Username     string   `json:"username"`
	ReadOnly     bool     `json:"read_only"`
	Repositories []string `json:"repositories"`
}

func (c Credential) read() (read netguard.Credential, err error) {
	read = netguard.Credential{URL: c.URL, Header: c.Header, Tenants: c.Tenants, ReadOnly: c.ReadOnly, Repositories: c.Repositories}
	if c.Username != "" {
		if read.Header = "Authorization"; c.Header+c.Prefix != "" {
			return read, errors.New("username stands in place of header and prefix")
		}
	}
	for _, pattern := range c.Repositories {
		if _, err := path.Match(pattern, ""); err != nil || strings.Contains(pattern, "://") {
			return read, fmt.Errorf("repositories: %.70q must be a path under url, such as team/app or team/*", pattern)
		}
	}
	if read.Value, err = c.value(); c.ValueFile != "" {
		read.Reload = c.value
	}
	if err == nil && c.CA != "" {
		read.CA, err = os.ReadFile(c.CA)
	}
	return read, err
}

// value returns the header's value. It reads the file anew each time.
func (c Credential) value() (_ string, err error) {
	var value []byte
	switch {
	case c.Value != "" && c.ValueFile+c.ValueEnv == "":
		value = []byte(c.Value)
	case c.ValueEnv != "" && c.Value+c.ValueFile == "":
		value = []byte(os.Getenv(c.ValueEnv))
	case c.ValueFile != "" && c.Value+c.ValueEnv == "":
		if value, err = os.ReadFile(c.ValueFile); err == nil {
			value, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), value)
		}
	default:
		err = errors.New("give one of value, value_file and value_env")
	}
	secret := strings.TrimSpace(string(value))
	if err == nil && secret == "" {
		err = fmt.Errorf("%s is empty", cmp.Or(c.ValueFile, c.ValueEnv, "value"))
	}
	if c.Username != "" {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(c.Username+":"+secret)), err
	}
	return strings.TrimSpace(strings.TrimSpace(c.Prefix) + " " + secret), err
}
