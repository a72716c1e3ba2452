package host

// Cloud is what a platform has said of this machine. Its JSON is a stored format.
type Cloud struct {
	Provider     string `json:"provider"`
	InstanceID   string `json:"instance_id"`
	InstanceType string `json:"instance_type"`
	Hostname     string `json:"hostname"`
	Region       string `json:"region"`
	Zone         string `json:"zone"`
}
