package job

// Filter selects the jobs that match all of its fields that are set.
type Filter struct {
	IDs    []ID
	Batch  ID
	Key    string
	Labels map[string]string
	// Statuses match if the job has any of them.
	Statuses []Status

	// After and Limit page through a long list, which is in order of id.
	After ID
	Limit int
}
