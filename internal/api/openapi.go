package api

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func (s *Server) openAPIRoute() {
	handle(s, route{pattern: "GET /openapi.json", id: "get-openapi", summary: "Get this document", scopes: anyKey, response: bodyOf[map[string]any](jsonType)},
		func(_ context.Context, c *call, _ *noParams) error {
			return writeJSON(c, http.StatusOK, s.spec.OpenAPI())
		})
}

func (s *Server) describeBodies(c bodyTypes) map[string]*huma.MediaType {
	described := map[string]*huma.MediaType{}
	for mediaType, t := range c {
		described[mediaType] = &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}
		if t != nil {
			described[mediaType].Schema = s.spec.OpenAPI().Components.Schemas.Schema(t, true, "")
		}
	}
	return described
}

func newSpec(routes *http.ServeMux, version string) huma.API {
	config := huma.DefaultConfig("Sandtrail", cmp.Or(version, "unknown"))
	// huma's documentation page is turned off because it would load a script from another site.
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.RejectUnknownQueryParameters = true
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}}
	return humago.New(routes, config)
}

// schemaNames fixes the names of the schemas that were published under another name than schemaName would derive.
// Generated clients depend on these names, so a type that is renamed or moved needs an entry here.
var schemaNames = map[reflect.Type]string{
	reflect.TypeFor[store.APIKey]():          "ApikeyKey",
	reflect.TypeFor[store.BatchProgress]():   "Progress",
	reflect.TypeFor[store.HistoryBucket]():   "Bucket",
	reflect.TypeFor[store.JobSummary]():      "Summary",
	reflect.TypeFor[store.WebhookDelivery](): "WebhookDelivery",
	reflect.TypeFor[store.WebhookOutcome]():  "WebhookOutcome",
	reflect.TypeFor[query.Connection]():      "Connection",
	reflect.TypeFor[query.Event]():           "AuditEvent",
	reflect.TypeFor[query.Job]():             "AuditJob",
	reflect.TypeFor[query.SecurityEvent]():   "AuditSecurityEvent",
	reflect.TypeFor[query.Timeline]():        "AuditTimeline",
	reflect.TypeFor[workspacefs.File]():      "ErrandFile",
	reflect.TypeFor[workspacefs.Listing]():   "ErrandListing",
}

// schemaName names a type's schema. Types from packages other than api and job get their package's name as a
// prefix, because several packages have types of the same name.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if name, fixed := schemaNames[t]; fixed {
		return name
	}
	owner := t.PkgPath()[strings.LastIndex(t.PkgPath(), "/")+1:]
	if owner == "" || owner == "api" || owner == "job" {
		return huma.DefaultSchemaNamer(t, hint)
	}
	return strings.ToUpper(owner[:1]) + owner[1:] + huma.DefaultSchemaNamer(t, hint)
}

var wordStart = regexp.MustCompile(`\B[A-Z]`)

// finishSpec corrects what huma derives by reflection. A job's fields that may hold any bytes appear both as text and
// as base64, omitzero fields are optional, and objects may gain properties in later releases.
func finishSpec(spec *huma.OpenAPI) {
	registry := spec.Components.Schemas
	for name, schema := range registry.Map() {
		t := registry.TypeFromRef("#/components/schemas/" + name)
		schema.AdditionalProperties = nil
		schema.Required = slices.DeleteFunc(schema.Required, func(property string) bool { return omitsZero(t, property) })
		for field := range t.Fields() {
			if field.Tag.Get("json") != "-" || field.Type.Kind() == reflect.Func || t.PkgPath() != reflect.TypeFor[job.Job]().PkgPath() {
				continue
			}
			text, encoded := &huma.Schema{Type: huma.TypeString}, &huma.Schema{Type: huma.TypeString, ContentEncoding: "base64"}
			if field.Type.Kind() == reflect.Map {
				text = &huma.Schema{Type: huma.TypeObject, AdditionalProperties: text}
				encoded = &huma.Schema{Type: huma.TypeObject, AdditionalProperties: encoded}
			}
			property := strings.ToLower(wordStart.ReplaceAllString(field.Name, "_$0"))
			schema.Properties[property], schema.Properties[property+"_base64"] = text, encoded
		}
	}
	for path, item := range spec.Paths {
		if strings.HasSuffix(path, "...}") {
			delete(spec.Paths, path)
			spec.Paths[strings.TrimSuffix(path, "...}")+"}"] = item
		}
	}
}

func omitsZero(t reflect.Type, property string) bool {
	return slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Tag.Get("json") == property+",omitzero" })
}
