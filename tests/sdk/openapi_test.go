package sdk_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/store"
)

var update = flag.Bool("update", false, "rewrite openapi.json")

// publishedVersion stands in for the build's version, so that openapi.json changes only when the API does.
const publishedVersion = "1"

var specPath = filepath.Join(testenv.Root(), "openapi.json")

// TestOpenAPIFileIsCurrent compares the file with what the API serves. Each SDK's own tests compare the SDK with the file.
func TestOpenAPIFileIsCurrent(t *testing.T) {
	t.Parallel()
	served := servedSpec(t)
	if *update {
		testenv.Must(t, os.WriteFile(specPath, served, 0o644))
	}
	checkedIn, err := os.ReadFile(specPath)
	testenv.Must(t, err)
	if !bytes.Equal(checkedIn, served) {
		t.Error("openapi.json is not what the API serves; run `make openapi`, and bring the SDKs up to date")
	}
}

// servedSpec returns the API's description of itself, indented and with its keys in order.
func servedSpec(t *testing.T) []byte {
	fleet := testenv.NewFleet(t)
	url, _ := fleet.API()
	_, key, err := apikey.Create(t.Context(), fleet.Store, store.APIKey{Tenant: "default", Actor: "tester", Scopes: apikey.Scopes})
	testenv.Must(t, err)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/openapi.json", nil)
	testenv.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("GET /openapi.json: %s", response.Status)
	}

	var spec map[string]json.RawMessage
	var info map[string]string
	testenv.Must(t, json.NewDecoder(response.Body).Decode(&spec))
	testenv.Must(t, json.Unmarshal(spec["info"], &info))
	info["version"] = publishedVersion
	spec["info"], err = json.Marshal(info)
	testenv.Must(t, err)
	text, err := json.MarshalIndent(spec, "", "  ")
	testenv.Must(t, err)
	return append(text, '\n')
}
