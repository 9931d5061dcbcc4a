# Every hop between a workflow and an activity passes through this queue, which
# is otherwise read 20 times a second.
history.transferProcessorMaxPollRPS:
  - value: 1000
# So that workers can use the search attributes as soon as they are registered.
# On a busy cluster, leave this out and register them a minute ahead.
system.forceSearchAttributesCacheRefreshOnRead:
  - value: true
# Otherwise a task may go to a worker that is stopping, and wait for its timeout.
frontend.enableCancelWorkerPollsOnShutdown:
  - value: true
