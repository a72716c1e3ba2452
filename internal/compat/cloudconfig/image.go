package cloudconfig

import (
	"bytes"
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
	return mergeImageFiles(readImageFiles(root), findings, ifValidAsItStands).Take()
}

// readImageFiles returns the files that have the image's settings, the strongest first.
func readImageFiles(root fs.FS) (files []yaml11.Source) {
	if root == nil {
		return nil
	}
	add := func(name string) {
		if text, err := fs.ReadFile(root, lang.FSName(name)); err == nil {
			files = append(files, yaml11.Source{Name: name, Text: text})
		}
	}
	add(mainImageFile)
	dir := mainImageFile + ".d"
	if files != nil && bytes.Contains(files[0].Text, []byte("conf_d")) {
		if other := parseMapping(&yaml11.Findings{}, files[0]).Get("conf_d"); other != nil {
			dir = strings.TrimSpace(other.Str())
		}
	}
	entries, _ := fs.ReadDir(root, lang.FSName(dir)) // an image need not have it
	for _, entry := range entries {
		if dir != "" && strings.HasSuffix(entry.Name(), ".cfg") {
			add(path.Join(dir, entry.Name()))
		}
	}
	slices.Reverse(files)
	return files
}

// currentImageFiles reads the image's files, at the start of a stage and after a boothook. What later steps
// write there counts from the next stage on, as under cloud-init.
func (t *translator) currentImageFiles() []yaml11.Source {
	if t.Earlier != nil && !t.Earlier.hadBoothooksToRun {
		return t.Earlier.imageFiles
	}
	return readImageFiles(t.Root)
}

// mergeImageFiles merges the files, and has render fill in those that are templates.
func mergeImageFiles(files []yaml11.Source, findings *yaml11.Findings, render func(yaml11.Source) []byte) (config *yaml11.Node) {
	for _, file := range files {
		if sniff(file.Text) == "jinja2" {
			file.Text = render(file)
		}
		config = addWeaker(config, parseMapping(findings, file))
	}
	return config
}

// ifValidAsItStands reads a template before there is data for it, which works only if it is valid YAML.
func ifValidAsItStands(file yaml11.Source) []byte {
	if parseMapping(&yaml11.Findings{}, file) == nil {
		return nil
	}
	return file.Text
}

func (t *translator) renderImageFile(file yaml11.Source) []byte {
	if out := t.renderJinja(file.Name, file.Text, Variables(t.InstanceData())); out != nil {
		return []byte(out.String())
	}
	return nil
}

// parseMapping returns nil for a document that is empty, or is not a mapping. No key counts as read.
func parseMapping(findings *yaml11.Findings, file yaml11.Source) *yaml11.Node {
	config := findings.Parse(file)
	if config.Entries() == nil {
		return nil
	}
	return config.Copy()
}

// isImages reports whether a value is from the image's settings.
func (t *translator) isImages(n *yaml11.Node) bool {
	return n != nil && slices.ContainsFunc(t.imageFiles, func(file yaml11.Source) bool { return file.Name == n.File })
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
