package webhook

import (
	"context"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sandtrail/sandtrail/store"
)

// Secret returns the secret with which a receiver verifies a tenant's webhooks. The first call generates it.
func Secret(ctx context.Context, db *store.Store, tenant string) (string, error) {
	all, err := db.WebhookSecrets(ctx, tenant)
	if err != nil {
		return "", err
	}
	return "whsec_" + base64.StdEncoding.EncodeToString(all[0]), nil
}

func sign(header http.Header, id string, body []byte, secrets [][]byte) error {
	now, signatures := time.Now(), make([]string, len(secrets))
	for i, secret := range secrets {
		signer, err := standard.NewWebhookRaw(secret)
		if err == nil {
			signatures[i], err = signer.Sign(id, now, body)
		}
		if err != nil {
			return err
		}
	}
	header.Set(standard.HeaderWebhookID, id)
	header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standard.HeaderWebhookSignature, strings.Join(signatures, " "))
	return nil
}
