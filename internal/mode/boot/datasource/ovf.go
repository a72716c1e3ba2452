package datasource

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/host"
)

// readEnvironment returns an OVF environment under any of its names.
func readEnvironment(read reader) (text []byte, err error) {
	for _, name := range []string{"ovf-env.xml", "ovf_env.xml", "OVF_ENV.XML", "OVF-ENV.XML"} {
		text, err = read(name)
		if !errors.Is(err, errAbsent) {
			break
		}
	}
	return text, err
}

// environmentOn returns the OVF environment on the disc in a drive, or nil.
func (m *Machine) environmentOn(drive string) []byte {
	text, _ := readVolume(m, drive, readEnvironment) // the drive may be empty, or have another disc
	return text
}

// findEnvironment returns the OVF environment of the seed directory, of VMware's tools or of a disc, or nil.
func (m *Machine) findEnvironment(ctx context.Context) []byte {
	for _, dir := range []string{"/var/lib/cloud/seed/ovf", "/var/lib/cloud/seed"} {
		if text, err := readEnvironment(directory(m.path(dir))); err == nil {
			return text
		}
	}
	if m.isAzure() { // its disc has a file of the same name
		return nil
	}
	if m.isVMware() {
		if text, _ := m.callHost(ctx, "info-get guestinfo.ovfEnv"); strings.HasPrefix(text, "<") { // a tool that fails shows no sign
			return []byte(text)
		}
	}
	drives, _ := filepath.Glob(m.path("/dev/sr[0-9]")) // the pattern is valid
	for _, drive := range drives {
		// Only a disc of up to 10 MiB is looked into, so an installer's is left alone.
		sectors, _ := strconv.Atoi(m.hardware("/sys/class/block/" + filepath.Base(drive) + "/size"))
		if sectors == 0 || sectors >= 10*2048 {
			continue
		}
		if text := m.environmentOn(drive); text != nil {
			return text
		}
	}
	return nil
}

func (m *Machine) hasOVF(ctx context.Context) bool { return m.findEnvironment(ctx) != nil }

func (m *Machine) ovf(ctx context.Context) *Source {
	// Only the environment can tell whether the network is needed, so it is read now.
	local, err := parseEnvironment(m.findEnvironment(ctx))
	fetch := func(ctx context.Context, _ *Data) (*Data, error) {
		if err != nil {
			return nil, err
		}
		data, err := m.follow(ctx, local)
		if err != nil {
			return nil, err
		}
		data.InstanceID = cmp.Or(data.InstanceID, "iid-dsovf")
		return data, nil
	}
	return &Source{Remote: isHTTP(local.from), Fetch: fetch}
}

func parseEnvironment(text []byte) (seed, error) {
	if text == nil {
		return seed{}, errors.New("there is no OVF environment in the seed directory, in guestinfo.ovfEnv or on a disc")
	}
	var environment struct {
		XMLName    xml.Name `xml:"Environment"`
		Properties []struct {
			Key   string `xml:"key,attr"`
			Value string `xml:"value,attr"`
		} `xml:"PropertySection>Property"`
	}
	if err := xml.Unmarshal(text, &environment); err != nil {
		return seed{}, fmt.Errorf("the OVF environment: %w", err)
	}
	values := map[string]string{}
	for _, property := range environment.Properties {
		values[property.Key] = property.Value
	}
	data := newData(host.Cloud{
		Provider:   "ovf",
		InstanceID: strings.TrimSpace(values["instance-id"]),
		Hostname:   cmp.Or(values["local-hostname"], values["hostname"]),
	})
	data.Keys = linesOf(values["public-keys"])
	data.UserData = perhapsBase64([]byte(values["user-data"]))
	data.Network = perhapsBase64([]byte(values["network-config"]))
	data.MetaData, _ = json.Marshal(map[string]string{ // strings always encode
		"instance-id":    data.InstanceID,
		"local-hostname": data.Hostname,
		"public-keys":    values["public-keys"],
	})
	if values["password"] != "" {
		data.Defaults = cloudConfig((&jinja.Dict{}).Put("password", jinja.Str(values["password"])))
	}
	return seed{Data: data, from: values["seedfrom"]}, nil
}
