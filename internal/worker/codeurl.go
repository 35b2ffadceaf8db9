package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/netguard"
	"github.com/sandtrail/sandtrail/store"
)

// fetchCode returns the bytes of a code_url once they are on the record. A later attempt gets the same ones.
func (w *Worker) fetchCode(ctx context.Context, a *store.Attempt, log *networkLog) (string, error) {
	var code []byte
	keep := func(fetched []byte) error {
		return w.retry(ctx, func(ctx context.Context) (err error) {
			code, err = w.Store.KeepCode(ctx, a, fetched)
			return err
		})
	}
	if err := keep(nil); err != nil {
		return "", err
	}
	if code == nil {
		egress, err := log.NewEgress(netguard.Rules{Allow: w.Policy.Network.CodeHosts, Setting: "the operator's code_url.allow"})
		if err != nil {
			return "", err
		}
		fetched, err := egress.Fetch(ctx, a.Job.CodeURL, w.Policy.Network.PlainCode)
		egress.Close()
		if denial, ok := errors.AsType[*netguard.Denial](err); ok {
			return "", rejection(fmt.Errorf("code_url: %w", denial))
		} else if err != nil {
			return "", cmp.Or(ctx.Err(), error(refusal{status: job.SetupFailed, error: fmt.Errorf("code_url could not be fetched: %w", err)}))
		}
		if err := keep(fetched); err != nil {
			return "", err
		}
	}
	if event := a.Mismatch(code); event != nil {
		return "", refusal{job.Rejected, event.Type, errors.New(event.Reason)}
	}
	return string(code), nil
}
