//go:build unix

package crash

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"

	"github.com/stretto/stretto/internal/protocol"
)

// saveEvidence writes a file for each conversation that broke a guarantee, with
// the events of its whole tree and the histories of its workflows.
func (c *cluster) saveEvidence(f *findings) {
	for root := range f.suspects {
		var b bytes.Buffer
		for id, r := range f.records {
			if protocol.Root(id) != root {
				continue
			}
			fmt.Fprintf(&b, "\n== events of %s\n", id)
			for _, e := range r.Events {
				assert.NoError(c, json.NewEncoder(&b).Encode(e))
			}
		}
		id := protocol.ConversationWorkflow(root)
		runs, err := c.list(c.ctx, fmt.Sprintf("WorkflowId = %q OR WorkflowId STARTS_WITH %q", id, id+"/"))
		assert.NoError(c, err)
		for _, info := range runs {
			fmt.Fprintf(&b, "\n== history of %s, run %s, %s\n", info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId(), info.GetStatus())
			history, err := c.history(c.ctx, info.GetExecution())
			assert.NoError(c, err)
			for _, e := range history {
				attributes := strings.TrimSpace(fmt.Sprint(e.GetAttributes()))
				fmt.Fprintln(&b, e.GetEventId(), e.GetEventTime().AsTime().Format("15:04:05.000"), e.GetEventType(), attributes)
			}
		}
		assert.NoError(c, os.WriteFile(filepath.Join(c.dir, root+".txt"), b.Bytes(), 0o600))
	}
}

func (c *cluster) history(ctx context.Context, run *commonpb.WorkflowExecution) (events []*historypb.HistoryEvent, _ error) {
	all := c.temporal.GetWorkflowHistory(ctx, run.GetWorkflowId(), run.GetRunId(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for all.HasNext() {
		e, err := all.Next()
		if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	return events, nil
}
