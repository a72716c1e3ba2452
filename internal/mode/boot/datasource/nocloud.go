package datasource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
	"trueup/internal/lang"
)

// shortOptions has the letter for each seed option that also has a long name.
var shortOptions = map[string]string{"seedfrom": "s", "local-hostname": "h", "instance-id": "i"}

// seedOptions returns the options of "ds=nocloud;s=URL;h=NAME;i=ID" by their letters, from the kernel's
// command line or from SMBIOS. It returns nil if neither has that.
func (m *Machine) seedOptions() map[string]string {
	for _, text := range []string{"ds=" + m.Argument("ds"), m.dmi("product_serial")} {
		match := regexp.MustCompile(`(?i)\bds=nocloud(?:-net)?(;\S*)?$`).FindStringSubmatch(text)
		if match == nil {
			continue
		}
		options := map[string]string{}
		for option := range strings.SplitSeq(match[1], ";") {
			name, value, _ := strings.Cut(option, "=")
			options[cmp.Or(shortOptions[name], name)] = value
		}
		return options
	}
	return nil
}

func (m *Machine) seedDir() string {
	for _, dir := range []string{"/var/lib/cloud/seed/nocloud", "/var/lib/cloud/seed/nocloud-net"} {
		if m.exists(dir+"/user-data") || m.exists(dir+"/meta-data") {
			return m.path(dir)
		}
	}
	return ""
}

func (m *Machine) hasNoCloud() bool {
	return m.seedOptions() != nil || m.volume("cidata") != "" || m.seedDir() != ""
}

// Seed is the source for a NoCloud directory.
func Seed(dir string) *Source {
	return &Source{
		Name:  "nocloud",
		Fetch: func(context.Context, *Data) (*Data, error) { return readSeed(directory(dir)) },
	}
}

func (m *Machine) noCloud() *Source {
	options := m.seedOptions()
	url := m.expandDMI(options["s"])
	fetch := func(ctx context.Context, _ *Data) (*Data, error) {
		data, err := m.fetchSeed(ctx, url)
		if err != nil {
			return nil, err
		}
		if data.InstanceID == "nocloud" { // the seed names none
			data.InstanceID = cmp.Or(options["i"], data.InstanceID)
		}
		data.Hostname = cmp.Or(data.Hostname, options["h"])
		return data, nil
	}
	return &Source{Remote: isHTTP(url), Fetch: fetch}
}

func isHTTP(url string) bool {
	return strings.HasPrefix(url, "http://") || strings.HasPrefix(url, "https://")
}

// expandDMI fills in the variables of a seed's URL, such as __dmi.system-uuid__.
func (m *Machine) expandDMI(url string) string {
	// The variables have dmidecode's names, and the files have the kernel's.
	toFileName := strings.NewReplacer(
		"system-serial-number", "product_serial",
		"system-uuid", "product_uuid",
		"system-product-name", "product_name",
		"system-manufacturer", "sys_vendor",
		"serial-number", "serial",
		"baseboard", "board",
		"-", "_",
	)
	return regexp.MustCompile(`__dmi\.[\w-]+__`).ReplaceAllStringFunc(url, func(variable string) string {
		name := strings.TrimSuffix(strings.TrimPrefix(variable, "__dmi."), "__")
		return m.dmi(toFileName.Replace(name))
	})
}

// fetchSeed reads the seed at a URL or a path. Without one, it reads the volume or else the seed directory.
func (m *Machine) fetchSeed(ctx context.Context, url string) (*Data, error) {
	dir := strings.TrimPrefix(url, "file://")
	switch {
	case isHTTP(url):
		return readSeed(m.seedServer(ctx, url))
	case strings.HasPrefix(dir, "/"):
		return readSeed(directory(m.path(dir)))
	case url != "":
		return nil, errors.New("a seed's URL starts with http://, https:// or file://")
	case m.volume("cidata") != "":
		return m.readVolume("cidata", readSeed)
	case m.seedDir() != "":
		return readSeed(directory(m.seedDir()))
	}
	return nil, errors.New("there is no volume labelled cidata, no seed directory and no URL")
}

// readVolume mounts the volume that has a label, and gives its files to parse.
func (m *Machine) readVolume(label string, parse func(reader) (*Data, error)) (*Data, error) {
	var data *Data
	err := m.Mount(m.volume(label), func(dir string) (err error) {
		data, err = parse(directory(dir))
		return err
	})
	return data, err
}

// seedServer returns a reader that puts a file's name in place of the URL's %s, or else at its end.
func (m *Machine) seedServer(ctx context.Context, url string) reader {
	if !strings.Contains(url, "%s") && !strings.Contains(url, "?") {
		url = strings.TrimSuffix(url, "/") + "/"
	}
	before, after, _ := strings.Cut(url, "%s")
	s := &service{Machine: m, bases: []string{before}, timeout: 10, pause: 1, patience: 120}
	return func(path string) ([]byte, error) { return s.reader(ctx, "")(path + after) }
}

func readSeed(read reader) (*Data, error) {
	f := &files{read: read}
	meta := f.required("meta-data")
	user := f.required("user-data")
	if errors.Is(f.err, errAbsent) {
		return nil, fmt.Errorf("%w; a seed needs both meta-data and user-data, which may be empty", f.err)
	}
	var data *Data
	withYAML(f, "meta-data", meta, func(n *yaml11.Node) {
		data = newData(host.Cloud{
			Provider:   cmp.Or(n.Get("cloud-name").Str(), "nocloud"),
			InstanceID: f.identity(cmp.Or(n.Get("instance-id").Str(), "nocloud")),
			Hostname:   n.Get("local-hostname", "hostname").Str(),
			Region:     n.Get("region").Str(),
			Zone:       n.Get("availability-zone").Str(),
		})
		data.Keys = keysIn(n.Get("public-keys"))
		data.MetaData = []byte(jinja.JSON(jinja.FromYAML(n, false), jinja.JSONStyle{}))
		for _, key := range []string{"network-interfaces", "seedfrom"} {
			if n.Get(key).Given() {
				data.Warnings = append(data.Warnings, key+" of meta-data is not carried out")
			}
		}
	})
	if f.err == nil {
		data.UserData = user
		data.VendorData = f.optional("vendor-data")
		data.Network = f.optional("network-config")
	}
	return data, f.err
}

// withYAML parses a document and calls use with it, unless f has failed. The first finding becomes f's error.
func withYAML(f *files, name string, text []byte, use func(*yaml11.Node)) {
	var findings yaml11.Findings
	if tidy, diags := lang.Normalize(name, text); diags == nil {
		text = tidy
	}
	if n := findings.Parse(yaml11.Source{Name: name, Text: text}); n != nil && f.err == nil {
		use(n)
	}
	if findings.Diagnostics != nil && f.err == nil {
		d := findings.Diagnostics[0]
		f.err = fmt.Errorf("%s:%d: %s: %s", d.File, d.Line, d.Summary, strings.TrimSuffix(d.Detail, "."))
	}
}

// keysIn returns the strings within a node, however its lists and mappings are nested.
func keysIn(n *yaml11.Node) (keys []string) {
	if n.Is(yaml11.String) {
		return []string{n.Text}
	}
	if n == nil {
		return nil
	}
	for _, item := range n.Items {
		keys = append(keys, keysIn(item)...)
	}
	for _, pair := range n.Pairs {
		keys = append(keys, keysIn(pair.Value)...)
	}
	return keys
}
