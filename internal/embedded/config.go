package embedded

import (
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	dc "go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/primitives"
)

const clusterName = "active"

// config also returns the hosts. They are static, so no membership is stored that could be stale after a crash.
func (in *instance) config() (*config.Config, map[primitives.ServiceName]static.Hosts) {
	services, hosts := map[string]config.Service{}, map[primitives.ServiceName]static.Hosts{}
	for service, port := range map[primitives.ServiceName]int{
		primitives.FrontendService: in.ports.Frontend,
		primitives.HistoryService:  in.history,
		primitives.MatchingService: in.matching,
		primitives.WorkerService:   0, // nothing calls it
	} {
		services[string(service)] = config.Service{RPC: config.RPC{GRPCPort: port, BindOnIP: host}}
		hosts[service] = static.SingleLocalHost(loopback(port))
	}
	frontend := loopback(in.ports.Frontend)
	return &config.Config{
		Global: config.Global{Membership: config.Membership{BroadcastAddress: host}},
		Persistence: config.Persistence{
			DefaultStore:    "default",
			VisibilityStore: "visibility",
			// SQLite has one writer, so more shards would only add queues to poll.
			NumHistoryShards: 1,
			DataStores: map[string]config.DataStore{
				"default":    {SQL: in.main.config()},
				"visibility": {SQL: in.visibility.config()},
			},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10,
			MasterClusterName:        clusterName,
			CurrentClusterName:       clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend},
			},
		},
		DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
		Services:            services,
		PublicClient:        config.PublicClient{HostPort: frontend},
	}, hosts
}

// Connection is how to dial the server. On loopback, the SDK's default gzip only costs time.
func Connection() client.ConnectionOptions {
	return client.ConnectionOptions{GrpcCompression: &client.GrpcCompressionNone{}}
}

// dynamicConfig tunes the server for one node. Limits on payloads and
// histories stay as they are on any other server.
func dynamicConfig(overrides map[string]any) dc.Client {
	const unlimited = 1_000_000
	values := dc.StaticClient{
		// It would report to Temporal's makers over the network.
		dc.EnableServerVersionCheck.Key(): false,

		dc.MatchingNumTaskqueueReadPartitions.Key():  1,
		dc.MatchingNumTaskqueueWritePartitions.Key(): 1,
		dc.EnableCancelWorkerPollsOnShutdown.Key():   true, // or a task may go to a worker that is stopping, and time out
		dc.EnableActivityEagerExecution.Key():        true,
		dc.WorkflowIdReuseMinimalInterval.Key():      time.Duration(0),
		// It only adds up their sizes, and walks every event to do so.
		dc.ExternalPayloadsEnabled.Key(): false,
		// No timer fires sooner than this after the timer queue was last read.
		dc.TimerProcessorMaxTimeShift.Key(): 100 * time.Millisecond,

		// Every hop passes through the transfer queue, by default read 20 times a second.
		dc.TransferProcessorMaxPollRPS.Key():                         unlimited,
		dc.TimerProcessorMaxPollRPS.Key():                            100,
		dc.FrontendRPS.Key():                                         unlimited,
		dc.FrontendMaxNamespaceRPSPerInstance.Key():                  unlimited,
		dc.FrontendMaxNamespaceVisibilityRPSPerInstance.Key():        unlimited,
		dc.FrontendMaxConcurrentLongRunningRequestsPerInstance.Key(): unlimited,
		dc.HistoryRPS.Key():                                          unlimited,
		dc.MatchingRPS.Key():                                         unlimited,
		dc.FrontendPersistenceMaxQPS.Key():                           unlimited,
		dc.HistoryPersistenceMaxQPS.Key():                            unlimited,
		dc.MatchingPersistenceMaxQPS.Key():                           unlimited,

		// A start repeats the tasks since the last checkpoint, and a command may
		// never live for the default 30 s.
		dc.TransferProcessorUpdateAckInterval.Key():   time.Second,
		dc.VisibilityProcessorUpdateAckInterval.Key(): time.Second,
		dc.TimerProcessorUpdateAckInterval.Key():      5 * time.Second,

		dc.TransferProcessorSchedulerWorkerCount.Key():    64,
		dc.TimerProcessorSchedulerWorkerCount.Key():       32,
		dc.VisibilityProcessorSchedulerWorkerCount.Key():  4,
		dc.MemoryTimerProcessorSchedulerWorkerCount.Key(): 8,
		dc.HistoryCacheHostLevelMaxSize.Key():             16_000,

		dc.TaskQueueScannerEnabled.Key():       false,
		dc.HistoryScannerEnabled.Key():         false,
		dc.EnableParentClosePolicyWorker.Key(): false, // the history service does it itself
	}
	for key, value := range overrides {
		values[dc.MakeKey(key)] = value
	}
	return values
}
