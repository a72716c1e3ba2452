package datasource

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/host"
)

// azureAssetTag is the chassis asset tag of every Azure machine.
const azureAssetTag = "7783-7084-3265-9085-8269-3286-77"

// azureInstance is the metadata service's document.
type azureInstance struct {
	Compute azureCompute
	Network struct{ Interface []azureCard }
}

type azureCompute struct {
	Location, Zone, VMSize, UserData string
	PublicKeys                       []struct{ KeyData string }
	OSProfile                        struct{ AdminUsername, ComputerName, DisablePasswordAuthentication string }
}

type azureCard struct {
	MACAddress string
	IPv4, IPv6 azureAddresses
}

type azureAddresses struct {
	IPAddress []struct{ PrivateIPAddress string }
	Subnet    []struct{ Prefix string }
}

func (m *Machine) isAzure() bool {
	return m.dmi("chassis_asset_tag") == azureAssetTag || m.exists(azureSeed+"/ovf-env.xml")
}

func (m *Machine) azure() *Source {
	return &Source{Remote: true, Fetch: m.fetchAzure, Ready: m.reportReady}
}

func (m *Machine) fetchAzure(ctx context.Context, last *Data) (*Data, error) {
	disc, err := m.readProvisioning()
	if err != nil {
		return nil, err
	}
	text, instance, outage := m.readAzureMetadata(ctx)
	if outage != nil && disc == nil {
		return nil, outage
	}
	f := &files{}
	id := f.identity(strings.ToLower(m.dmi("product_uuid")))
	// A new kernel may show the same UUID in the other byte order, which must not make a new instance.
	if last != nil && last.InstanceID == swapUUID(id) {
		id = last.InstanceID
	}
	if f.err != nil {
		return nil, f.err
	}
	given := cmp.Or(disc, &provisioning{})
	compute := instance.Compute
	data := newData(host.Cloud{
		Provider:     "azure",
		InstanceID:   id,
		InstanceType: compute.VMSize,
		Hostname:     cmp.Or(given.HostName, compute.OSProfile.ComputerName),
		Region:       compute.Location,
		Zone:         compute.Zone,
	})
	data.Defaults = azureDefaults(given, compute)
	data.MetaData, _ = json.Marshal(map[string]json.RawMessage{"imds": text}) // it has been decoded
	m.addAzureKeys(ctx, data, given, compute)
	data.UserData, err = decodeBase64(cmp.Or(given.CustomData, compute.UserData))
	if err != nil {
		data.UserData = nil
		data.Warnings = append(data.Warnings, "The user-data is not valid base64, so it is not carried out")
	}
	if data.isSame(last) && disc == nil { // only the first boot had it
		data.UserData = last.UserData
		data.Defaults = last.Defaults
	}
	if outage != nil {
		data.keepNetwork(last, outage)
		data.Warnings = append(data.Warnings, "Only what the provisioning disc has is carried out, since the metadata service is down")
	} else if cards := m.azureCards(instance.Network.Interface); !needsOnlyDHCP(cards) {
		data.Network = versionTwo(cards)
	}
	if err := m.handToAgent(disc, compute, data.isSame(last)); err != nil {
		data.Warnings = append(data.Warnings, "waagent cannot finish its provisioning: "+err.Error())
	}
	return data, nil
}

// readAzureMetadata asks for the instance's document, in an older version if the service rejects the newer
// one. With an error, it returns an empty document.
func (m *Machine) readAzureMetadata(ctx context.Context) ([]byte, azureInstance, error) {
	s := &service{
		Machine:  m,
		bases:    []string{linkLocal},
		headers:  map[string]string{"Metadata": "true"},
		timeout:  30,
		pause:    1,
		patience: 300,
		retryOn:  []int{404, 410},
	}
	f := &files{read: s.configure(m.setting("Azure")).reader(ctx, "/metadata/instance?api-version=")}
	text := f.required("2021-08-01&extended=true")
	if statusOf(f.err) == http.StatusBadRequest {
		f.err = nil
		text = f.required("2019-06-01")
	}
	instance := decodeJSON[azureInstance](f, "the instance's metadata", text)
	if f.err != nil || len(text) == 0 {
		return []byte("{}"), azureInstance{}, f.err
	}
	return text, instance, nil
}

// addAzureKeys adds the keys of the disc and of the service. If the disc has only fingerprints and the
// service has no keys, they are taken from the host agent's certificates.
func (m *Machine) addAzureKeys(ctx context.Context, data *Data, disc *provisioning, compute azureCompute) {
	add := func(key string) {
		key = strings.TrimSpace(key)
		if key != "" && !slices.Contains(data.Keys, key) {
			data.Keys = append(data.Keys, key)
		}
	}
	var fingerprints []string
	for _, key := range disc.Keys {
		add(key.Value)
		if strings.TrimSpace(key.Value) == "" && key.Fingerprint != "" {
			fingerprints = append(fingerprints, strings.ToUpper(strings.TrimSpace(key.Fingerprint)))
		}
	}
	for _, key := range compute.PublicKeys {
		if strings.HasPrefix(key.KeyData, "-----BEGIN") {
			data.Keys = append(data.Keys, slices.Sorted(maps.Values(certificateKeys([]byte(key.KeyData))))...)
		} else {
			add(key.KeyData)
		}
	}
	if fingerprints == nil || len(compute.PublicKeys) > 0 {
		return
	}
	keys, err := m.agentKeys(ctx)
	for _, fingerprint := range fingerprints {
		add(keys[fingerprint])
		if keys[fingerprint] == "" {
			data.Warnings = append(data.Warnings, fmt.Sprintf("The key %s is not installed: %v", fingerprint, cmp.Or(err, errAbsent)))
		}
	}
}

// azureCards configures the cards that both the service and the machine have. The service lists the primary one first.
func (m *Machine) azureCards(all []azureCard) (cards []*ethernet) {
	settings := m.setting("Azure")
	if !settings.Get("apply_network_config").Flag(true) {
		return nil
	}
	for i, given := range all {
		card, found := m.card(given.MACAddress)
		if !found || len(given.IPv4.IPAddress)+len(given.IPv6.IPAddress) == 0 {
			continue
		}
		e := newEthernet(card)
		e.Name = fmt.Sprint("eth", i)
		if card.Driver == "hv_netvsc" { // with accelerated networking, a second card has the same address
			e.Match.Driver = card.Driver
		}
		e.DHCP4 = true
		e.DHCP6 = len(given.IPv6.IPAddress) > 0
		e.rank(i)
		if i > 0 { // Azure's name server answers only the primary card
			e.Overrides4.UseDNS = new(false)
		}
		if settings.Get("apply_network_config_for_secondary_ips").Flag(true) {
			given.IPv4.addTo(e, "24")
			given.IPv6.addTo(e, "128")
		}
		cards = append(cards, e)
	}
	return cards
}

func (a azureAddresses) addTo(e *ethernet, length string) {
	if len(a.Subnet) > 0 {
		length = cmp.Or(a.Subnet[0].Prefix, length)
	}
	var addresses []string
	for _, address := range a.IPAddress {
		addresses = append(addresses, address.PrivateIPAddress)
	}
	e.addSecondary(addresses, length)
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
	return cloudConfig(config)
}
