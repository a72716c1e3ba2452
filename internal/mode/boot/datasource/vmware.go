package datasource

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
	"trueup/internal/mode/boot/network"
)

// guestInfoKeys are the variables that hold an instance's data.
var guestInfoKeys = []string{"metadata", "userdata", "vendordata"}

// redacted stands for an empty variable, since none can be removed.
const redacted = "---"

func (m *Machine) isVMware() bool {
	return strings.Contains(strings.ToLower(m.dmi("product_name")), "vmware")
}

// callHost sends a request to the hypervisor, with the first of VMware's tools that works.
func (m *Machine) callHost(ctx context.Context, request string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var failure error
	for _, tool := range [][]string{{"vmware-rpctool"}, {"vmtoolsd", "--cmd"}} {
		text, err := m.Run(ctx, append(tool, request)...)
		switch {
		case err == nil:
			return strings.TrimRight(text, " \t\r\n"), nil
		case strings.Contains(err.Error(), "No value found"):
			return "", nil
		case !errors.Is(err, errAbsent):
			failure = err
		}
	}
	return "", cmp.Or(failure, errors.New("neither vmware-rpctool nor vmtoolsd is installed"))
}

// guestInfo returns a variable, or "". With VMX_GUESTINFO set, as in a container, they are in the environment.
func (m *Machine) guestInfo(ctx context.Context, key string) (text string, err error) {
	if m.Getenv("VMX_GUESTINFO") != "" {
		text = strings.TrimSpace(m.Getenv("VMX_GUESTINFO_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))))
	} else {
		text, err = m.callHost(ctx, "info-get guestinfo."+key)
	}
	if text == redacted {
		return "", nil
	}
	return text, err
}

func (m *Machine) hasGuestInfo(ctx context.Context, previous string) bool {
	if !m.isVMware() && m.Getenv("VMX_GUESTINFO") == "" {
		return false
	}
	// A machine whose variables are all redacted must not become the instance of another source.
	if previous == "vmware" {
		if text, _ := m.callHost(ctx, "info-get guestinfo.metadata"); text == redacted { // a tool that fails shows no sign
			return true
		}
	}
	return slices.ContainsFunc(guestInfoKeys, func(key string) bool {
		text, _ := m.guestInfo(ctx, key) // a tool that fails shows no sign
		return text != ""
	})
}

func (m *Machine) vmware() *Source {
	awaits := func(data *Data) bool {
		wishes := readVMwareWishes(data)
		return wishes.await4 || wishes.await6
	}
	return &Source{Fetch: m.fetchVMware, Complete: m.completeVMware, AwaitsNetwork: awaits}
}

// decodeGuestInfo undoes the encoding that is named beside a value.
func decodeGuestInfo(name, text, encoding string) ([]byte, error) {
	if !slices.Contains([]string{"base64", "b64", "gzip+base64", "gz+b64"}, encoding) {
		return []byte(text), nil
	}
	data, err := decodeBase64(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return PerhapsGzip(data), nil
}

// guestInfoFiles returns a reader of the variables, each decoded.
func (m *Machine) guestInfoFiles(ctx context.Context) reader {
	return func(key string) ([]byte, error) {
		text, err := m.guestInfo(ctx, key)
		if err != nil || text == "" {
			return nil, err
		}
		encoding, err := m.guestInfo(ctx, key+".encoding")
		if err != nil {
			return nil, err
		}
		return decodeGuestInfo("guestinfo."+key, text, encoding)
	}
}

func (m *Machine) fetchVMware(ctx context.Context, last *Data) (*Data, error) {
	f := &files{read: m.guestInfoFiles(ctx)}
	var data *Data
	metadata := f.required("metadata")
	withYAML(f, "guestinfo.metadata", metadata, func(n *yaml11.Node) {
		data = fromMetadata(f, "vmware", n)
		data.Keys = keysIn(n.Get("public-keys-data", "public-keys"))
		data.Network = documentOf(n.Get("network"))
		if n.Get("network").Is(yaml11.String) && f.err == nil {
			data.Network, f.err = decodeGuestInfo("network of guestinfo.metadata", string(data.Network), n.Get("network.encoding").Str())
		}
		// Anyone may read the metadata, and the network may have passwords.
		data.MetaData = overlay(data.MetaData, []byte(`{"network": null}`))
	})
	if f.err != nil {
		return nil, f.err
	}
	if metadata == nil && last != nil && slices.Contains(readVMwareWishes(last).redact, "metadata") {
		return last, nil // it is no longer there to tell the instance id
	}
	data.InstanceID = f.identity(cmp.Or(data.InstanceID, strings.ToLower(m.dmi("product_uuid"))))
	data.UserData = f.required("userdata")
	data.VendorData = f.required("vendordata")
	// What has been redacted is still needed in every boot.
	if hidden := readVMwareWishes(data).redact; data.isSame(last) {
		if data.UserData == nil && slices.Contains(hidden, "userdata") {
			data.UserData = last.UserData
		}
		if data.VendorData == nil && slices.Contains(hidden, "vendordata") {
			data.VendorData = last.VendorData
		}
	}
	return data, f.err
}

// vmwareWishes are what the metadata asks for once the network is up.
type vmwareWishes struct {
	redact         []string
	await4, await6 bool
}

func readVMwareWishes(data *Data) (wishes vmwareWishes) {
	withYAML(&files{}, "metadata", data.MetaData, func(n *yaml11.Node) {
		wishes.redact = n.Get("redact", "cleanup-guestinfo").Strs()
		wishes.await4 = n.Get("wait-on-network").Get("ipv4").Flag(false)
		wishes.await6 = n.Get("wait-on-network").Get("ipv6").Flag(false)
	})
	return wishes
}

// completeVMware tells templates and the hypervisor the machine's addresses. It also redacts the variables
// that the metadata names, now that their values have been stored.
func (m *Machine) completeVMware(ctx context.Context, data *Data) error {
	wishes := readVMwareWishes(data)
	var requests []string
	for _, key := range wishes.redact {
		requests = append(requests, "info-set guestinfo."+key+" "+redacted, "info-set guestinfo."+key+".encoding  ")
	}
	ipv4, ipv6, err := m.awaitAddresses(ctx, wishes)
	known := map[string]string{"hostname": data.Hostname, "local-hostname": data.Hostname, "local-ipv4": ipv4, "local-ipv6": ipv6}
	maps.DeleteFunc(known, func(_, value string) bool { return value == "" })
	for _, key := range []string{"local-ipv4", "local-ipv6"} {
		if known[key] != "" {
			requests = append(requests, "info-set guestinfo."+key+" "+known[key])
		}
	}
	text, _ := json.Marshal(known) // strings always encode
	data.MetaData = overlay(text, data.MetaData)
	if m.Getenv("VMX_GUESTINFO") != "" {
		return err
	}
	for _, request := range requests {
		_, failure := m.callHost(ctx, request)
		err = errors.Join(err, failure)
	}
	return err
}

// awaitAddresses returns the addresses of the link with the default route, once it has those that are wished for.
func (m *Machine) awaitAddresses(ctx context.Context, wishes vmwareWishes) (ipv4, ipv6 string, err error) {
	const patience = 300
	ctx, cancel := context.WithTimeout(ctx, patience*m.Second)
	defer cancel()
	for {
		ipv4, ipv6 = m.defaultAddresses()
		if (ipv4 != "" || !wishes.await4) && (ipv6 != "" || !wishes.await6) {
			return ipv4, ipv6, nil
		}
		if host.Sleep(ctx, m.Second) != nil {
			return ipv4, ipv6, fmt.Errorf("wait-on-network: there is no such address after %d s", patience)
		}
	}
}

func (m *Machine) defaultAddresses() (ipv4, ipv6 string) {
	name, _ := network.DefaultRoute(m.path("/proc"))
	link, err := net.InterfaceByName(name)
	if err != nil {
		return "", ""
	}
	addresses, _ := link.Addrs() // after an error, it has none yet
	for _, address := range addresses {
		switch ip, _, _ := net.ParseCIDR(address.String()); {
		case ip.To4() != nil:
			ipv4 = cmp.Or(ipv4, ip.String())
		case ip.IsGlobalUnicast():
			ipv6 = cmp.Or(ipv6, ip.String())
		}
	}
	return ipv4, ipv6
}
