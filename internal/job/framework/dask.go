package framework

var dask = withHead("dask", "scheduler", 8786, func(address string) map[string]string {
	return map[string]string{"DASK_SCHEDULER_ADDRESS": "tcp://" + address}
})
