package settings

// API holds the settings of `worker api`.
type API struct{}

func (a *API) defaults() {}

func (a *API) check() error { return nil }
