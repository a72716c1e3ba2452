package bundle

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
)

// NeedNamedBySalt has those paths travel that the text of a Salt tree names, since only its target can
// render it. roots are seen as one, as file roots are.
func (b *Bundle) NeedNamedBySalt(roots []string) {
	for _, root := range roots {
		b.Need(filepath.Join(root, "top.sls"))
	}
	read := map[string]bool{}
	for more := true; more && len(b.optional) > 0; {
		var files []*Entry
		for local, e := range b.entries {
			isTemplate := slices.Contains([]string{".sls", ".jinja", ".j2"}, filepath.Ext(local))
			if isTemplate && e.Kind != host.Directory && !read[local] {
				read[local] = true
				files = append(files, e)
			}
		}
		for _, e := range files {
			b.needNamedIn(e.local, roots)
		}
		more = files != nil
	}
}

// NeedSLS has the SLS of a dotted name travel.
func (b *Bundle) NeedSLS(roots []string, name string) {
	b.needInRoots(roots, slsFiles(strings.ReplaceAll(name, ".", "/")))
}

func slsFiles(stem string) []string { return []string{stem + ".sls", stem + "/init.sls"} }

func (b *Bundle) needNamedIn(file string, roots []string) {
	i := slices.IndexFunc(roots, func(root string) bool { return lang.Within(file, root) })
	if i < 0 {
		return
	}
	text, _ := os.ReadFile(file) // the target reports what it cannot read
	dir := path.Dir(strings.TrimPrefix(file, roots[i]))
	b.needInRoots(roots, namedBySLS(string(text), dir))
}

func (b *Bundle) needInRoots(roots, names []string) {
	for _, name := range names {
		name = path.Join("/", name)
		for _, root := range roots {
			if name != "/" {
				b.needAll(filepath.Join(root, name))
			}
		}
	}
}

var (
	slsComment = lazy.Regexp(`(?m)^\s*#.*|(?s)\{#.*?#\}`)
	// ownDirectory matches the ways in which a template writes the directory that it is in.
	ownDirectory = lazy.Regexp(`\{\{-?\s*(slspath|tpldir)\s*-?\}\}`)
	saltURL      = lazy.Regexp(`salt://([^\s"'?,\]}]*)`)
	jinjaImport  = lazy.Regexp(`\{%-?\s*(?:from|import\w*|include|extends)\s+["']([^"']+)["']`)
	// slsName matches an item of a list that may be one of the top file or of an include.
	slsName = lazy.Regexp(`(?m)(?:^\s*-|[\[,])\s*["']?(\.*)([\w./-]+)`)
)

// namedBySLS returns the paths within the roots that a file in dir may name.
func namedBySLS(text, dir string) (names []string) {
	text = slsComment().ReplaceAllString(text, "")
	text = ownDirectory().ReplaceAllLiteralString(text, dir)
	for _, match := range saltURL().FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	for _, match := range jinjaImport().FindAllStringSubmatch(text, -1) {
		name := match[1]
		if strings.HasPrefix(name, "./") || strings.HasPrefix(name, "../") {
			name = path.Join(dir, name)
		}
		names = append(names, name)
	}
	for _, match := range slsName().FindAllStringSubmatch(text, -1) {
		stem := strings.ReplaceAll(match[2], ".", "/")
		if dots := len(match[1]); dots > 0 {
			stem = path.Join(dir, strings.Repeat("../", dots-1), stem)
		}
		names = append(names, slsFiles(stem)...)
	}
	return names
}
