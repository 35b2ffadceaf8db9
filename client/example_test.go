package client_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

// connect reads the variables that `worker dev` writes to its env file.
func connect(ctx context.Context) *client.Client {
	c, err := client.Open(ctx, client.Config{
		DatabaseURL: os.Getenv("SANDTRAIL_DATABASE_URL"),
		RedisURL:    os.Getenv("SANDTRAIL_REDIS_URL"),
	})
	if err != nil {
		log.Panic(err)
	}
	return c
}

func ExampleClient_Run() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()

	result, err := c.Run(ctx, job.Job{Runtime: "python", Code: "print(int(input()) * 7)", Stdin: "6"})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(result.Status, result.Stdout)
	// Output: succeeded 42
}

func ExampleClient_SubmitBatch() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()

	batch, err := c.SubmitBatch(ctx, []job.Job{{Cmd: "sleep 0.2"}, {Cmd: "exit 3"}})
	if err != nil {
		log.Panic(err)
	}
	for result, err := range c.WaitBatch(ctx, batch) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(result.Status, *result.ExitCode)
	}
	// Output:
	// succeeded 0
	// failed 3
}

func ExampleClient_Follow() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()

	id, err := c.Submit(ctx, job.Job{Cmd: "echo started; sleep 20"})
	if err != nil {
		log.Panic(err)
	}
	for event, err := range c.Follow(ctx, id, 0) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Printf("%s: %s", event.Stream, event.Data)
		if _, err := c.Cancel(ctx, job.Filter{IDs: []job.ID{id}}); err != nil {
			log.Panic(err)
		}
	}
	result, err := c.Wait(ctx, id)
	fmt.Println(result.Status, err)
	// Output:
	// stdout: started
	// cancelled <nil>
}
