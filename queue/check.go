package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Ping reports whether Redis answers.
func (q *Queue) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := q.redis.Ping(ctx).Err(); err != nil {
		return q.explain(err)
	}
	return nil
}

// explain adds to the error of a ping what is likely to be wrong with the URL.
func (q *Queue) explain(err error) error {
	transport, topology, _ := strings.Cut(q.scheme, "+")
	_, refused := errors.AsType[redis.Error](err)
	switch {
	case errors.Is(err, redis.Nil):
		return fmt.Errorf("the Sentinel at %s knows no master by the URL's master_name", q.address)
	case !refused && transport == "rediss":
		return fmt.Errorf("no Redis server answers at %s over TLS (for a server without TLS, write redis://): %w", q.address, err)
	case !refused:
		return fmt.Errorf("no Redis server answers at %s: %w", q.address, err)
	case topology == "sentinel" && redis.IsAuthError(err):
		return fmt.Errorf("the Sentinel at %s or its master refuses the connection "+
			"(the master's password goes in the parameter password, and the Sentinel's before the @): %w", q.address, err)
	case topology != "" && !redis.IsAuthError(err):
		return fmt.Errorf("the Redis server at %s refuses the connection (for a single server, leave +%s out of the URL): %w", q.address, topology, err)
	}
	return fmt.Errorf("the Redis server at %s refuses the connection: %w", q.address, err)
}

// Check reports what makes this Redis unfit to carry the queue.
func (q *Queue) Check(ctx context.Context) error {
	if err := q.Ping(ctx); err != nil {
		return err
	}
	info := q.redis.InfoMap(ctx)
	if cmp.Or(info.Item("Server", "redis_mode"), info.Item("Server", "server_mode")) == "sentinel" { // The second name is Valkey's.
		return fmt.Errorf("the server at %s is a Sentinel; write its URL as %s+sentinel://%[1]s?master_name=NAME", q.address, q.scheme)
	}
	var major, minor int
	if _, err := fmt.Sscanf(info.Item("Server", "redis_version"), "%d.%d", &major, &minor); err == nil && major*100+minor < 602 {
		return fmt.Errorf("the Redis server is version %d.%d; upgrade it to 6.2 or later", major, minor)
	}
	if policy := info.Item("Memory", "maxmemory_policy"); policy != "" && policy != "noeviction" {
		return fmt.Errorf("the Redis server may evict tasks (%s); set maxmemory-policy to noeviction", policy)
	}
	for _, priority := range priorities {
		if redis.HasErrorPrefix(q.redis.Exists(ctx, pendingKey(priority)).Err(), "MOVED") {
			return fmt.Errorf("the server at %s is one node of a Cluster; write its URL as %s+cluster://%[1]s", q.address, q.scheme)
		}
	}
	return nil
}
