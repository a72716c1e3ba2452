package datasource

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"trueup/internal/compat/jinja"
	"trueup/internal/host"
	"trueup/internal/mode/boot/network"
)

func (m *Machine) isCloudStack() bool { return strings.HasPrefix(m.dmi("product_name"), "CloudStack") }

func (m *Machine) cloudStack() *Source { return &Source{Remote: true, Fetch: m.fetchCloudStack} }

// leaseOption returns an option of the newest DHCP lease that has it, or "". pattern matches its name
// as systemd-networkd, dhclient and NetworkManager write it.
func (m *Machine) leaseOption(pattern string) (value string) {
	option := regexp.MustCompile(`(?m)^\s*(?:` + pattern + `)[= ]"?([\w.-]+)`)
	var newest time.Time
	for _, glob := range []string{
		"/run/systemd/netif/leases/*", "/run/NetworkManager/devices/*", "/var/lib/dhcp/dhclient*.lease*", "/var/lib/dhclient/*.lease*",
	} {
		paths, _ := filepath.Glob(m.path(glob)) // the pattern is valid
		for _, path := range paths {
			text, _ := os.ReadFile(path) // a lease that cannot be read is skipped
			matches := option.FindAllSubmatch(text, -1)
			if info, err := os.Stat(path); err == nil && matches != nil && info.ModTime().After(newest) {
				newest = info.ModTime()
				value = string(matches[len(matches)-1][1]) // dhclient appends each new lease
			}
		}
	}
	return value
}

// virtualRouter returns the address of the router that serves the metadata, or "".
func (m *Machine) virtualRouter(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 10*m.Second)
	defer cancel()
	if addresses, err := m.LookupHost(ctx, "data-server"); err == nil && len(addresses) > 0 {
		return addresses[0]
	}
	if server := m.leaseOption(`SERVER_ADDRESS|option dhcp-server-identifier|(?:dhcp4\.)?dhcp_server_identifier`); server != "" {
		return server
	}
	if _, gateway := network.DefaultRoute(m.path("/proc")); gateway.IsValid() {
		return gateway.String()
	}
	return ""
}

func (m *Machine) fetchCloudStack(ctx context.Context, last *Data) (*Data, error) {
	router := m.virtualRouter(ctx)
	if router == "" {
		return nil, errors.New("neither the name data-server, nor a DHCP lease, nor a default route tells where the virtual router is")
	}
	s := &service{Machine: m, bases: []string{"http://" + net.JoinHostPort(router, "80")}, timeout: 50, pause: 1, patience: 120}
	f := &files{read: s.configure(m.setting("CloudStack")).reader(ctx, "/latest/")}
	meta := &jinja.Dict{}
	// get reads a value, and also keeps it for templates.
	get := func(name string) string {
		value := f.text("meta-data/" + name)
		if value != "" {
			meta.Put(name, jinja.Str(value))
		}
		return value
	}
	s.retryOn = []int{404} // the router learns of an instance while that boots
	id := f.identity(get("instance-id"))
	s.retryOn = nil
	data := newData(host.Cloud{
		Provider:     "cloudstack",
		InstanceID:   id,
		InstanceType: get("service-offering"),
		Hostname:     get("local-hostname"),
		Zone:         get("availability-zone"),
	})
	data.Keys = linesOf(get("public-keys"))
	for _, name := range []string{"vm-id", "cloud-identifier", "local-ipv4", "public-ipv4", "public-hostname"} {
		get(name)
	}
	data.MetaData = []byte(jinja.JSON(meta, jinja.JSONStyle{}))
	data.UserData = f.optional("user-data")
	if f.err != nil {
		return nil, f.err
	}
	domain := m.leaseOption(`DOMAINNAME|option domain-name|(?:dhcp4\.)?domain_name`)
	if domain != "" && data.Hostname != "" && !strings.Contains(data.Hostname, ".") {
		data.Hostname += "." + domain
	}
	if data.isSame(last) { // the password is handed out only once
		data.Defaults = last.Defaults
	}
	if err := m.takePassword(ctx, router, data); err != nil {
		data.Warnings = append(data.Warnings, "The virtual router's password server has failed: "+err.Error())
	}
	return data, nil
}

// takePassword gives the default user the password that the router holds, if any, and has the router forget it.
func (m *Machine) takePassword(ctx context.Context, router string, data *Data) error {
	s := &service{Machine: m, bases: []string{"http://" + net.JoinHostPort(router, "8080")}, timeout: 20, pause: 1, patience: 3}
	ask := func(request string) (string, error) {
		s.headers = map[string]string{"DomU_Request": request}
		text, err := s.ask(ctx, http.MethodGet, "/", "")
		return strings.TrimSpace(string(text)), err
	}
	password, err := ask("send_my_password")
	switch {
	case err != nil, password == "", password == "saved_password":
		return err
	case password == "bad_request":
		return errors.New("it does not know the request")
	}
	settings := &jinja.Dict{}
	settings.Put("password", jinja.Str(password))
	settings.Put("ssh_pwauth", jinja.Bool(true))
	settings.Put("chpasswd", (&jinja.Dict{}).Put("expire", jinja.Bool(false)))
	data.Defaults = cloudConfig(settings)
	_, err = ask("saved_password")
	return err
}
