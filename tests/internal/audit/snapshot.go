package audit

import (
	"context"

	"github.com/stretto/stretto/client"
)

// Snapshot is everything that a client can read of a small store, for comparing as JSON.
func Snapshot(ctx context.Context, c *client.Client) (map[string]any, error) {
	all, page := map[string]any{}, client.Page{Limit: 1000}
	list, err := c.Conversations(ctx, client.Filter{}, page)
	if err != nil {
		return nil, err
	}
	for _, listed := range list.Conversations {
		id := listed.ID
		if all[id+" state"], err = c.Conversation(ctx, id); err != nil {
			return nil, err
		}
		if all[id+" log"], err = Read(ctx, c, id, ""); err != nil {
			return nil, err
		}
		tasks, err := c.Tasks(ctx, id, page)
		if err != nil {
			return nil, err
		}
		for _, task := range tasks.Tasks {
			if all[id+" "+task.ID], err = c.Task(ctx, id, task.ID); err == nil && task.Agent != "" {
				all[id+" "+task.ID+" log"], err = Read(ctx, c, id, task.ID)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	if all["usage"], err = c.Usage(ctx, client.UsageFilter{}); err != nil {
		return nil, err
	}
	all["notes"], err = c.Notes(ctx, client.NoteFilter{})
	return all, err
}
