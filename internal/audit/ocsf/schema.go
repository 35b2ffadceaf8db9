package ocsf

import "encoding/json"

const schemaVersion = "1.3.0"

type (
	class    int
	activity int
	severity int
	status   int
)

const (
	processActivity  class = 1007
	detectionFinding class = 2004
	networkActivity  class = 4001
	apiActivity      class = 6003
)

// Each class numbers its own activities.
const (
	create, read, update, remove activity = 1, 2, 3, 4
	launch, terminate            activity = 1, 2
	open, closed, refuse         activity = 1, 2, 5
	other                        activity = 99
)

const (
	informational, low, medium severity = 1, 2, 3
	success, failure           status   = 1, 2
)

// event has the attributes of all four classes.
type event struct {
	CategoryUID  int             `json:"category_uid"`
	ClassUID     class           `json:"class_uid"`
	ActivityID   activity        `json:"activity_id"`
	TypeUID      int             `json:"type_uid"`
	Time         int64           `json:"time"`
	SeverityID   severity        `json:"severity_id"`
	StatusID     status          `json:"status_id,omitempty"`
	StatusCode   string          `json:"status_code,omitempty"`
	StatusDetail string          `json:"status_detail,omitempty"`
	Count        int64           `json:"count,omitempty"`
	Metadata     metadata        `json:"metadata"`
	Actor        actor           `json:"actor"`
	API          *api            `json:"api,omitempty"`
	Finding      *finding        `json:"finding_info,omitempty"`
	Device       *device         `json:"device,omitempty"`
	Process      *process        `json:"process,omitempty"`
	ExitCode     *int            `json:"exit_code,omitempty"`
	Source       *endpoint       `json:"src_endpoint,omitempty"`
	Destination  *endpoint       `json:"dst_endpoint,omitempty"`
	Traffic      *traffic        `json:"traffic,omitempty"`
	Unmapped     json.RawMessage `json:"unmapped"`
}

type metadata struct {
	Version        string   `json:"version"`
	Product        product  `json:"product"`
	Profiles       []string `json:"profiles"`
	UID            string   `json:"uid"`
	Sequence       int64    `json:"sequence"`
	EventCode      string   `json:"event_code"`
	TenantUID      string   `json:"tenant_uid,omitempty"`
	CorrelationUID string   `json:"correlation_uid,omitempty"`
}

type product struct {
	Name   string `json:"name"`
	Vendor string `json:"vendor_name"`
}

type actor struct {
	AppName string `json:"app_name"`
	User    *user  `json:"user,omitempty"`
}

type user struct {
	Name          string `json:"name"`
	CredentialUID string `json:"credential_uid,omitempty"`
}

type api struct {
	Operation string `json:"operation"`
}

type finding struct {
	UID   string `json:"uid"`
	Title string `json:"title"`
}

type device struct {
	Name string `json:"name"`
	// TypeID is 0, for unknown.
	TypeID int `json:"type_id"`
}

type process struct {
	UID string `json:"uid"`
}

type endpoint struct {
	UID  string `json:"uid,omitempty"`
	Name string `json:"name,omitempty"`
	IP   string `json:"ip,omitempty"`
	Port uint16 `json:"port,omitempty"`
}

type traffic struct {
	BytesIn  int64 `json:"bytes_in"`
	BytesOut int64 `json:"bytes_out"`
}
