package datasource

import (
	"context"
	"slices"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// serviceSettings are those of every source that has a service.
const serviceSettings = "metadata_urls timeout max_wait "

// sourceSettings has the keys that each source reads below "datasource".
var sourceSettings = map[string]string{
	"Akamai":       serviceSettings + "base_urls paths allow_ipv4 allow_ipv6 allow_local_stage allow_init_stage",
	"Azure":        serviceSettings + "data_dir apply_network_config apply_network_config_for_secondary_ips",
	"CloudStack":   serviceSettings,
	"DigitalOcean": serviceSettings + "metadata_url",
	"Ec2":          serviceSettings + "apply_full_imds_network_config",
	"GCE":          serviceSettings + "metadata_url",
	"Hetzner":      serviceSettings + "metadata_url userdata_url",
	"NoCloud":      serviceSettings + "seedfrom fs_label meta-data user-data vendor-data network-config",
	"None":         "userdata_raw metadata",
	"OpenStack":    serviceSettings + "apply_network_config",
	"Oracle":       serviceSettings + "configure_secondary_nics",
	"Scaleway":     serviceSettings,
	"Vultr":        serviceSettings + "url",
}

// ReadSettings marks those of an image's settings as read that some source uses, and warns of each
// source in datasource_list that trueup does not have. It looks for no source.
func ReadSettings(ctx context.Context, config *yaml11.Node) {
	known := (&Machine{}).candidates(ctx, "")
	for _, entry := range config.Get("datasource_list").List() {
		name := strings.TrimSuffix(strings.ToLower(entry.Str()), "-net")
		if !slices.ContainsFunc(known, func(c candidate) bool { return c.name == name }) {
			entry.Note(diag.Warning, "The source "+entry.Str()+" is not read", "trueup has no source of that name.")
		}
	}
	for _, source := range config.Get("datasource").Entries() {
		for key := range strings.FieldsSeq(sourceSettings[source.Key.Text]) {
			source.Value.Get(key).Take()
		}
	}
}
