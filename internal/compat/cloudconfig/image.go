package cloudconfig

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
	"trueup/internal/lang"
)

const mainImageFile = "/etc/cloud/cloud.cfg"

// DefaultUser returns the name of the image's default user.
func DefaultUser(system host.OS, root fs.FS) string {
	config := ImageConfig(root, &yaml11.Findings{})
	name := config.Get("system_info").Get("default_user").Get("name").Str()
	return cmp.Or(name, stockName(system))
}

// ImageConfig returns the image's settings as cloud-init merges them, or nil if there are none. Of the files
// in cloud.cfg.d the last one wins, and all win over cloud.cfg. Mappings are merged, and lists are not.
// A file that cannot be read is an error among the findings, and the others still count.
func ImageConfig(root fs.FS, findings *yaml11.Findings) *yaml11.Node {
	return image{root: root, findings: findings}.read().Take()
}

// image reads the settings in /etc/cloud.
type image struct {
	root     fs.FS
	findings *yaml11.Findings
	// render fills in a file that is a template. Without it, such a file is left out.
	render func(name string, text []byte) []byte
}

func (im image) read() *yaml11.Node {
	if im.root == nil {
		return nil
	}
	main := im.parseFile(mainImageFile)
	dir := mainImageFile + ".d"
	if other := main.Get("conf_d"); other != nil {
		dir = strings.TrimSpace(other.Str())
	}
	var dropIns *yaml11.Node
	entries, _ := fs.ReadDir(im.root, lang.FSName(dir)) // an image need not have it
	for _, entry := range slices.Backward(entries) {
		if dir != "" && strings.HasSuffix(entry.Name(), ".cfg") {
			dropIns = addWeaker(dropIns, im.parseFile(path.Join(dir, entry.Name())))
		}
	}
	return addWeaker(dropIns, main)
}

func (im image) parseFile(name string) *yaml11.Node {
	text, err := fs.ReadFile(im.root, lang.FSName(name))
	if err != nil {
		return nil
	}
	if sniff(text) == "jinja2" && im.render != nil {
		text = im.render(name, text)
	} else if sniff(text) == "jinja2" {
		return im.parseUnrendered(name, text)
	}
	return parseMapping(im.findings, name, text)
}

// parseUnrendered reads a template before there is data for it, which works if it is valid YAML as it stands.
func (im image) parseUnrendered(name string, text []byte) *yaml11.Node {
	if parseMapping(&yaml11.Findings{}, name, text) == nil {
		return nil
	}
	return parseMapping(im.findings, name, text)
}

// parseMapping returns nil for a document that is empty, or is not a mapping.
func parseMapping(findings *yaml11.Findings, name string, text []byte) *yaml11.Node {
	config := findings.Parse(yaml11.Source{Name: name, Text: text})
	if config.Entries() == nil {
		return nil
	}
	return config.Copy()
}

// addWeaker merges a weaker file into the stronger ones, in the way that its own merge_how asks for.
func addWeaker(strong, weak *yaml11.Node) *yaml11.Node {
	if strong == nil || weak == nil {
		return cmp.Or(strong, weak)
	}
	if how := weak.Get("merge_how", "merge_type").Take(); how.Given() {
		return readMerging(how, "").merge(strong, weak)
	}
	fillIn(strong, weak, false)
	return strong
}
