package datasource

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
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

// seedVolume returns the device of the seed's volume, or "". An image turns volumes off with a null label.
func (m *Machine) seedVolume() string {
	label := m.setting("NoCloud").Get("fs_label")
	if label == nil {
		return m.volume("cidata")
	}
	if label.Str() == "" {
		return ""
	}
	return m.volume(label.Str())
}

// hasInlineSeed reports whether the image's settings are themselves a seed.
func (m *Machine) hasInlineSeed() bool {
	return m.setting("NoCloud").Get("user-data") != nil && m.setting("NoCloud").Get("meta-data") != nil
}

func (m *Machine) hasNoCloud() bool {
	return m.seedOptions() != nil || m.seedVolume() != "" || m.seedDir() != "" || m.hasInlineSeed() ||
		m.setting("NoCloud").Get("seedfrom").Str() != ""
}

// Seed is the source for a NoCloud directory. It follows no seedfrom.
func Seed(dir string) *Source {
	fetch := func(context.Context, *Data) (*Data, error) {
		found, err := readSeed(directory(dir))
		if err != nil {
			return nil, err
		}
		if found.from != "" {
			found.Warnings = append(found.Warnings, "seedfrom of meta-data is not carried out")
		}
		found.InstanceID = cmp.Or(found.InstanceID, "nocloud")
		return found.Data, nil
	}
	return &Source{Name: "nocloud", Fetch: fetch}
}

// seed is the data of a NoCloud seed, or of something like it. Its instance id may be empty.
type seed struct {
	*Data
	// from is the URL of a further seed, which has the user-data.
	from string
}

func (m *Machine) noCloud() *Source {
	options := m.seedOptions()
	ofImage := m.setting("NoCloud").Get("seedfrom").Str()
	// Only the local seed can tell whether the network is needed, so it is read now.
	local := seed{Data: newData(host.Cloud{}), from: options["s"]}
	var err error
	if options["s"] == "" {
		local, err = m.readLocalSeed()
	}
	if ofImage != "" && errors.Is(err, errAbsent) {
		local = seed{Data: newData(host.Cloud{})}
		err = nil
	}
	local.from = m.expandDMI(cmp.Or(ofImage, local.from))
	fetch := func(ctx context.Context, _ *Data) (*Data, error) {
		if err != nil {
			return nil, err
		}
		data, err := m.follow(ctx, local)
		if err != nil {
			return nil, err
		}
		data.InstanceID = cmp.Or(data.InstanceID, options["i"], "nocloud")
		data.Hostname = cmp.Or(data.Hostname, options["h"])
		return data, nil
	}
	return &Source{Remote: isHTTP(local.from), Fetch: fetch}
}

// follow returns a seed's data, or that of the seed which it points to. The metadata of the first wins.
func (m *Machine) follow(ctx context.Context, first seed) (*Data, error) {
	if first.from == "" {
		return first.Data, nil
	}
	second, err := m.fetchSeed(ctx, first.from)
	if err != nil {
		return nil, err
	}
	data := second.Data
	if first.Provider != "nocloud" {
		data.Provider = cmp.Or(first.Provider, data.Provider)
	}
	data.InstanceID = cmp.Or(first.InstanceID, data.InstanceID)
	data.Hostname = cmp.Or(first.Hostname, data.Hostname)
	data.Region = cmp.Or(first.Region, data.Region)
	data.Zone = cmp.Or(first.Zone, data.Zone)
	data.Defaults = first.Defaults
	data.MetaData = overlay(data.MetaData, first.MetaData)
	data.Warnings = append(data.Warnings, first.Warnings...)
	if first.Keys != nil {
		data.Keys = first.Keys
	}
	if data.Network == nil {
		data.Network = first.Network
	}
	return data, nil
}

// overlay returns a JSON object with the keys of another put over its own.
func overlay(base, over []byte) []byte {
	merged := map[string]json.RawMessage{}
	for _, text := range [][]byte{base, over} {
		var object map[string]json.RawMessage
		if json.Unmarshal(text, &object) == nil {
			maps.Copy(merged, object)
		}
	}
	text, _ := json.Marshal(merged) // its values have been decoded
	return text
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

// fetchSeed reads the seed at a URL or a path.
func (m *Machine) fetchSeed(ctx context.Context, url string) (seed, error) {
	if isHTTP(url) {
		return readSeed(m.seedServer(ctx, url))
	}
	dir := strings.TrimPrefix(url, "file://")
	if !strings.HasPrefix(dir, "/") {
		return seed{}, errors.New("a seed's URL starts with http://, https:// or file://")
	}
	read := directory(m.path(dir))
	if strings.Contains(dir, "%s") {
		read = func(name string) ([]byte, error) { return directory(m.Root)(strings.ReplaceAll(dir, "%s", name)) }
	}
	found, err := readSeed(read)
	if errors.Is(err, errAbsent) && m.awaitMount(ctx, dir) {
		found, err = readSeed(read)
	}
	if err != nil {
		return seed{}, fmt.Errorf("%s: %w", dir, err)
	}
	return found, nil
}

// awaitMount has systemd mount the filesystem of fstab that holds a path, since the first stage may be
// ahead of it. It reports whether it has.
func (m *Machine) awaitMount(ctx context.Context, path string) bool {
	table, _ := os.ReadFile(m.path("/etc/fstab")) // without it, there is nothing to mount
	point := ""
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) > 1 && !strings.HasPrefix(fields[0], "#") && strings.HasPrefix(path+"/", strings.TrimSuffix(fields[1], "/")+"/") {
			point = max(point, fields[1]) // of two that hold the path, the longer is the greater
		}
	}
	if len(point) < 2 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 60*m.Second)
	defer cancel()
	_, err := m.Run(ctx, "systemctl", "start", point)
	return err == nil
}

// readLocalSeed reads the volume, or else the image's settings, or else the seed directory.
func (m *Machine) readLocalSeed() (seed, error) {
	switch {
	case m.seedVolume() != "":
		return readVolume(m, m.seedVolume(), readSeed)
	case m.hasInlineSeed():
		return readSeed(inline(m.setting("NoCloud")))
	case m.seedDir() != "":
		return readSeed(directory(m.seedDir()))
	}
	return seed{}, fmt.Errorf("a volume labelled cidata, a seed directory or a URL: %w", errAbsent)
}

// inline returns a reader for the files that are the values of a mapping.
func inline(mapping *yaml11.Node) reader {
	return func(name string) ([]byte, error) {
		if value := mapping.Get(name); value != nil {
			return documentOf(value), nil
		}
		return nil, fmt.Errorf("%s: %w", name, errAbsent)
	}
}

// documentOf returns a text as it is, and a mapping or a list as JSON.
func documentOf(n *yaml11.Node) []byte {
	if n.Is(yaml11.Map) || n.Is(yaml11.List) {
		return []byte(jinja.JSON(asWritten(n), jinja.JSONStyle{}))
	}
	return []byte(n.Str())
}

// readVolume mounts a device, and gives its files to parse.
func readVolume[T any](m *Machine, device string, parse func(reader) (T, error)) (T, error) {
	var parsed T
	err := m.Mount(device, func(dir string) (err error) {
		parsed, err = parse(directory(dir))
		return err
	})
	return parsed, err
}

// seedServer returns a reader that puts a file's name in place of the URL's %s, or else at its end.
func (m *Machine) seedServer(ctx context.Context, url string) reader {
	if !strings.Contains(url, "%s") && !strings.Contains(url, "?") {
		url = strings.TrimSuffix(url, "/") + "/"
	}
	before, after, _ := strings.Cut(url, "%s")
	s := &service{Machine: m, bases: []string{before}, timeout: 10, pause: 1, patience: 120}
	s.configure(m.setting("NoCloud"))
	return func(path string) ([]byte, error) { return s.reader(ctx, "")(path + after) }
}

func readSeed(read reader) (seed, error) {
	f := &files{read: read}
	meta := f.required("meta-data")
	user := f.required("user-data")
	if errors.Is(f.err, errAbsent) {
		return seed{}, fmt.Errorf("%w; a seed needs both meta-data and user-data, which may be empty", f.err)
	}
	var found seed
	withYAML(f, "meta-data", meta, func(n *yaml11.Node) {
		found.Data = fromMetadata(f, "nocloud", n)
		found.from = n.Get("seedfrom").Str()
		if n.Get("network-interfaces").Given() {
			found.Warnings = append(found.Warnings, "network-interfaces of meta-data is not carried out")
		}
	})
	if f.err == nil {
		found.UserData = user
		found.VendorData = f.optional("vendor-data")
		found.Network = f.optional("network-config")
	}
	return found, f.err
}

// fromMetadata reads the keys that cloud-init takes from any source's metadata. The instance id may be empty.
func fromMetadata(f *files, provider string, n *yaml11.Node) *Data {
	data := newData(host.Cloud{
		Provider: cmp.Or(n.Get("cloud-name").Str(), provider),
		Hostname: n.Get("local-hostname", "hostname").Str(),
		Region:   n.Get("region").Str(),
		Zone:     n.Get("availability-zone").Str(),
	})
	if id := n.Get("instance-id").Str(); id != "" {
		data.InstanceID = f.identity(id)
	}
	data.Keys = keysIn(n.Get("public-keys"))
	data.MetaData = []byte(jinja.JSON(jinja.FromYAML(n, false), jinja.JSONStyle{}))
	return data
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
