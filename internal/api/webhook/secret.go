package webhook

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

func freshSecret() []byte {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // It never fails.
	return secret
}

// secrets returns those that sign for a tenant, newest first.
func secrets(ctx context.Context, db *pgxpool.Pool, tenant string) (all [][]byte, err error) {
	err = db.QueryRow(ctx, "SELECT sandtrail.tenant_secrets($1, $2)", tenant, freshSecret()).Scan(&all)
	return all, err
}

// Secret returns what a receiver needs to verify a tenant's webhooks. The first call makes it.
func Secret(ctx context.Context, db *pgxpool.Pool, tenant string) (string, error) {
	all, err := secrets(ctx, db, tenant)
	if err != nil {
		return "", err
	}
	return "whsec_" + base64.StdEncoding.EncodeToString(all[0]), nil
}

// Rotate replaces a tenant's secret. For a day, webhooks also carry the signature of the old one.
func Rotate(ctx context.Context, db *pgxpool.Pool, tenant string) error {
	_, err := db.Exec(ctx, "UPDATE sandtrail.webhook_secrets SET previous = secret, secret = $2, made_at = now() WHERE tenant = $1", tenant, freshSecret())
	return err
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
