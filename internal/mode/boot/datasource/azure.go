package datasource

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/host"
)

// azureAssetTag is the chassis asset tag of every Azure machine.
const azureAssetTag = "7783-7084-3265-9085-8269-3286-77"

// provisioning is the content of ovf-env.xml, which is on a disc that is there for the first boot only.
type provisioning struct {
	HostName, UserName, UserPassword, CustomData, DisableSshPasswordAuthentication string

	Keys []string `xml:"SSH>PublicKeys>PublicKey>Value"`
}

type azureCompute struct {
	Location, Zone, VMSize, UserData string
	PublicKeys                       []struct{ KeyData string }
	OSProfile                        struct{ AdminUsername, ComputerName, DisablePasswordAuthentication string }
}

func (m *Machine) azure() *Source {
	return &Source{Remote: true, Fetch: m.fetchAzure, Ready: m.reportReady}
}

// readProvisioning reads the disc. It returns nil if there is none.
func (m *Machine) readProvisioning() (*provisioning, error) {
	var text []byte
	err := m.Mount(m.path("/dev/sr0"), func(dir string) (err error) {
		text, err = directory(dir)("ovf-env.xml")
		return err
	})
	if err != nil {
		return nil, nil //nolint:nilerr // there is no disc
	}
	var environment struct {
		Set provisioning `xml:"ProvisioningSection>LinuxProvisioningConfigurationSet"`
	}
	if err := xml.Unmarshal(text, &environment); err != nil {
		return nil, fmt.Errorf("ovf-env.xml: %w", err)
	}
	return &environment.Set, nil
}

func (m *Machine) fetchAzure(ctx context.Context, last *Data) (*Data, error) {
	disc, err := m.readProvisioning()
	if err != nil {
		return nil, err
	}
	s := &service{
		Machine:  m,
		bases:    []string{linkLocal},
		headers:  map[string]string{"Metadata": "true"},
		timeout:  30,
		pause:    1,
		patience: 300,
		retryOn:  []int{404, 410},
	}
	f := &files{read: s.reader(ctx, "/metadata/instance?api-version=")}
	text := readAzureMetadata(f, disc)
	compute := decodeJSON[struct{ Compute azureCompute }](f, "the instance's metadata", text).Compute
	id := f.identity(strings.ToLower(m.dmi("product_uuid")))

	given := cmp.Or(disc, &provisioning{})
	data := newData(host.Cloud{
		Provider:     "azure",
		InstanceID:   id,
		InstanceType: compute.VMSize,
		Hostname:     cmp.Or(given.HostName, compute.OSProfile.ComputerName),
		Region:       compute.Location,
		Zone:         compute.Zone,
	})
	data.Keys = given.Keys
	data.Defaults = azureDefaults(given, compute)
	for _, key := range compute.PublicKeys {
		data.Keys = append(data.Keys, key.KeyData)
	}
	encoded := strings.Join(strings.Fields(cmp.Or(given.CustomData, compute.UserData)), "")
	data.UserData, err = base64.StdEncoding.DecodeString(encoded)
	data.MetaData, _ = json.Marshal(map[string]json.RawMessage{"imds": text})
	// A new kernel may show the same UUID in the other byte order, which must not make a new instance.
	if last != nil && (last.InstanceID == id || last.InstanceID == swapUUID(id)) {
		data.InstanceID = last.InstanceID
		if disc == nil { // only the first boot had it
			data.UserData = last.UserData
			data.Defaults = last.Defaults
		}
	}
	return data, errors.Join(f.err, err)
}

// readAzureMetadata asks for the instance's document, in an older version if the service rejects the newer one.
func readAzureMetadata(f *files, disc *provisioning) []byte {
	text := f.required("2021-08-01&extended=true")
	if f.err != nil && strings.Contains(f.err.Error(), ": 400 ") {
		f.err = nil
		text = f.required("2019-06-01")
	}
	if f.err != nil && disc != nil && disc.CustomData != "" { // the disc has all that is needed
		f.err = nil
		return []byte("{}")
	}
	return text
}

// azureDefaults makes the administrator the default user.
func azureDefaults(disc *provisioning, compute azureCompute) []byte {
	config := &jinja.Dict{}
	user := &jinja.Dict{}
	if name := cmp.Or(disc.UserName, compute.OSProfile.AdminUsername); name != "" {
		user.Put("name", jinja.Str(name))
	}
	if disc.UserPassword != "" && disc.UserPassword != "REDACTED" {
		user.Put("plain_text_passwd", jinja.Str(disc.UserPassword)).Put("lock_passwd", jinja.Bool(false))
		config.Put("ssh_pwauth", jinja.Bool(true))
	}
	disabled := cmp.Or(disc.DisableSshPasswordAuthentication, compute.OSProfile.DisablePasswordAuthentication)
	if disabled != "" {
		config.Put("ssh_pwauth", jinja.Bool(!strings.EqualFold(disabled, "true")))
	}
	config.Put("system_info", (&jinja.Dict{}).Put("default_user", user))
	return []byte("#cloud-config\n" + jinja.JSON(config, jinja.JSONStyle{}))
}

// wireServer returns the URL of Azure's host agent: the address in DHCP's option 245 if systemd-networkd
// has a lease with that, or else the usual one.
func (m *Machine) wireServer() string {
	leases, _ := filepath.Glob(m.path("/run/systemd/netif/leases/*")) // the pattern is valid
	for _, path := range leases {
		text, _ := os.ReadFile(path) // a lease that cannot be read is skipped
		if match := regexp.MustCompile(`(?m)^OPTION_245=([0-9a-fA-F]{8})$`).FindSubmatch(text); match != nil {
			octets, _ := hex.DecodeString(string(match[1])) // the pattern admits only hexadecimal digits
			return "http://" + netip.AddrFrom4([4]byte(octets)).String()
		}
	}
	return "http://168.63.129.16"
}

const healthReport = `<?xml version="1.0" encoding="utf-8"?>
<Health><GoalStateIncarnation>%s</GoalStateIncarnation><Container><ContainerId>%s</ContainerId><RoleInstanceList>` +
	`<Role><InstanceId>%s</InstanceId><Health><State>Ready</State></Health></Role></RoleInstanceList></Container></Health>`

// reportReady keeps Azure from failing the deployment.
func (m *Machine) reportReady(ctx context.Context) error {
	s := &service{
		Machine:  m,
		bases:    []string{m.wireServer()},
		timeout:  30,
		pause:    1,
		patience: 20 * 60,
		retryOn:  []int{404, 410},
		headers: map[string]string{
			"x-ms-version":    "2012-11-30",
			"x-ms-agent-name": "WALinuxAgent",
			"Content-Type":    "text/xml; charset=utf-8",
		},
	}
	var goal struct {
		Incarnation string
		Container   string `xml:"Container>ContainerId"`
		Instance    string `xml:"Container>RoleInstanceList>RoleInstance>InstanceId"`
	}
	text, err := s.ask(ctx, http.MethodGet, "/machine/?comp=goalstate", "")
	if err != nil {
		return err
	}
	if err := xml.Unmarshal(text, &goal); err != nil || goal.Instance == "" {
		return errors.Join(err, errors.New("the goal state names no instance"))
	}
	report := fmt.Sprintf(healthReport,
		html.EscapeString(goal.Incarnation), html.EscapeString(goal.Container), html.EscapeString(goal.Instance))
	_, err = s.ask(ctx, http.MethodPost, "/machine?comp=health", report)
	return err
}
