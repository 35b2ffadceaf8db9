package api

import (
	"strings"
	"testing"
)

// publishedSchemas lists the schema names that a release has served. Add to it; never remove from it.
const publishedSchemas = `
	ApikeyKey AuditEvent AuditJob AuditPage AuditSecurityEvent AuditTimeline BatchObject Bucket Checker ClientBatch
	Connection ConnectionList ErrandFile ErrandListing Event FileList Filter FleetState Group History Job JobIDs
	JobPage Judge0About Judge0BatchView Judge0Config Judge0Language Judge0LanguageDetail Judge0Status LedgerContent
	LedgerReceipt LedgerReceiptEvent LedgerState Limits Network Problem Progress Result SecurityEvent SecurityPage
	SkippedFile StoreFile StoreHost StoreQueue StoreWait StoreWorkerState Summary Test TestResult Usage Validator
	WebhookDelivery WebhookOutcome WebhookSecret Workspace WorkspaceList`

func TestPublishedSchemasKeepTheirNames(t *testing.T) {
	schemas := New(Config{}).spec.OpenAPI().Components.Schemas.Map()
	for name := range strings.FieldsSeq(publishedSchemas) {
		if schemas[name] == nil {
			t.Errorf("the schema %s is gone; if its type was renamed or moved, add the type to schemaNames", name)
		}
	}
}
