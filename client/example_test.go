package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/store/sqlite"
)

// These examples need a Temporal server and a worker, so they are compiled but
// not run. The tests under examples/ make the same calls on a real server.

var agents *client.Client

func ExampleNew() {
	temporal, err := sdkclient.Dial(sdkclient.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer temporal.Close()
	db, err := sqlite.Open(context.Background(), ".stretto/stretto.db") // the workers' store
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	agents, err := client.New(client.Options{Temporal: temporal, Store: db, TaskQueue: "agents"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(agents.Health(context.Background()))
}

func ExampleClient_Send() {
	ctx := context.Background()
	turn, err := agents.Send(ctx, "ticket-42", client.Message{
		Text:  "Where is my order?",
		Scope: stretto.Scope{"tenant": "acme"},
		ID:    "email-1093", // sending it again gives the same turn
	})
	if err != nil {
		log.Fatal(err)
	}

	answer, err := turn.Wait(ctx)
	if failure, ok := errors.AsType[*stretto.TurnError](err); ok {
		log.Fatalf("the turn ended as %s: %s", failure.Answer.Status, failure.Answer.Error)
	} else if err != nil {
		log.Fatal(err) // the turn itself goes on
	}
	fmt.Println(answer.Text)
}

// Text is kept by step, because a failed attempt's is withdrawn.
func ExampleTurn_Events() {
	ctx := context.Background()
	turn, err := agents.Send(ctx, "trip-42", client.Message{Text: "Is it raining in Oslo?"})
	if err != nil {
		log.Fatal(err)
	}

	text := map[int]string{}
	for event, err := range turn.Events(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		switch event.Type {
		case stretto.EventText:
			text[event.Step] += event.Text
		case stretto.EventTextDiscarded:
			delete(text, event.Step)
		case stretto.EventStepFinished:
			fmt.Println(text[event.Step])
		case stretto.EventToolFinished:
			fmt.Println(event.Tool, event.Outcome)
		}
	}
}

// A slow call moves to the background, and its result wakes another turn.
func ExampleTurn_WaitSettled() {
	ctx := context.Background()
	turn, err := agents.Send(ctx, "change-7", client.Message{Text: "Build the release."})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := turn.WaitSettled(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("turn %d: %s\n", answer.Turn, answer.Text)
}

// An approval may be decided days later, by another process.
func ExampleClient_Decide() {
	ctx := context.Background()
	conversation, err := agents.Conversation(ctx, "ticket-42")
	if err != nil {
		log.Fatal(err)
	}
	for _, pending := range conversation.Approvals {
		fmt.Printf("denying %s %s\n", pending.Tool, pending.Arguments)
		err := agents.Decide(ctx, conversation.ID, pending.Call, client.Decision{
			Approve: false, By: "manager", Reason: "Offer a replacement first.",
		})
		if errors.Is(err, stretto.ErrConflict) {
			fmt.Println("it had already been decided")
		} else if err != nil {
			log.Fatal(err)
		}
	}
}
