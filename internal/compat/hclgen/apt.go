package hclgen

import (
	"cmp"
	"strings"

	"trueup/internal/lang/lazy"
)

// aptLine matches a line of sources.list. Its groups are "-src", the options, the URL, the suite and the components.
var aptLine = lazy.Regexp(`^\s*deb(-src)?\s+(?:\[([^\]]*)\]\s*)?(\S+)[ \t]+(\S+)(.*)\s*$`)

// AptLine sets an apt_repository's arguments, except its key, from a line of sources.list. It
// reports whether the line is valid.
func AptLine(b *Block, line string) bool {
	line, _, _ = strings.Cut(line, "#")
	match := aptLine().FindStringSubmatch(line)
	if match == nil {
		return false
	}
	b.Set("url", Text(match[3]))
	b.Set("suites", Text(match[4]))
	b.Set("components", Texts(strings.Fields(match[5])...))
	b.Set("sources", When(match[1] != "", "true"))
	setAptOptions(b, strings.Fields(match[2]))
	return true
}

// deb822Names has the options whose name in a .sources file differs from that in sources.list.
var deb822Names = map[string]string{"lang": "Languages", "target": "Targets"}

func setAptOptions(b *Block, options []string) {
	var others []Field
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		switch name {
		case "arch":
			b.Set("architectures", Texts(strings.Split(value, ",")...))
		case "signed-by": // apt_repository decides where the key is kept
		case "trusted":
			b.Set("unsigned", When(value == "yes", "true"))
		default:
			others = append(others, Field{
				Name:  cmp.Or(deb822Names[name], name),
				Value: Quote(strings.ReplaceAll(value, ",", " ")),
			})
		}
	}
	b.Set("options", Object(others...))
}

// KeyserverKey makes a repository fetch its key from a keyserver. If the id is a full fingerprint,
// the key is also checked against it.
func KeyserverKey(b *Block, server, id string) {
	id = bareKeyID(id)
	b.Set("key_url", Text(KeyserverURL(server, id))).Set("fingerprint", When(len(id) >= 40, Text(id)))
}

func bareKeyID(id string) string { return strings.TrimPrefix(strings.ReplaceAll(id, " ", ""), "0x") }

// KeyserverURL returns where a keyserver has a key.
func KeyserverURL(server, id string) string {
	if plain, ok := strings.CutPrefix(server, "hkp://"); ok && !strings.Contains(plain, ":") {
		server += ":11371"
	} else if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	server = strings.NewReplacer("hkp://", "http://", "hkps://", "https://").Replace(server)
	return strings.TrimSuffix(server, "/") + "/pks/lookup?op=get&options=mr&search=0x" + bareKeyID(id)
}
