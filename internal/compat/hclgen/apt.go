package hclgen

import (
	"cmp"
	"regexp"
	"strings"
)

// AptLine sets an apt_repository's arguments from a line of sources.list, but for its key. It
// reports whether the line is one.
func AptLine(b *Block, line string) bool {
	line, _, _ = strings.Cut(line, "#")
	match := regexp.MustCompile(`^\s*deb(-src)?\s+(?:\[([^\]]*)\]\s*)?(\S+)[ \t]+(\S+)(.*)\s*$`).FindStringSubmatch(line)
	if match == nil {
		return false
	}
	b.Set("url", Text(match[3])).Set("suites", Text(match[4])).Set("components", Texts(strings.Fields(match[5])...)).Set("sources", When(match[1] != "", "true"))
	var options []Field
	for _, option := range strings.Fields(match[2]) {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "arch":
			b.Set("architectures", Texts(strings.Split(value, ",")...))
		case "signed-by": // the type keeps the key itself
		case "trusted":
			b.Set("unsigned", When(value == "yes", "true"))
		default:
			name = cmp.Or(map[string]string{"lang": "Languages", "target": "Targets"}[name], name)
			options = append(options, Field{name, Quote(strings.ReplaceAll(value, ",", " "))})
		}
	}
	b.Set("options", Object(options...))
	return true
}

// KeyserverKey has a repository fetch its key by id. A whole fingerprint is also checked.
func KeyserverKey(b *Block, server, id string) {
	id = strings.TrimPrefix(strings.ReplaceAll(id, " ", ""), "0x")
	if plain, ok := strings.CutPrefix(server, "hkp://"); ok && !strings.Contains(plain, ":") {
		server += ":11371"
	} else if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	server = strings.NewReplacer("hkp://", "http://", "hkps://", "https://").Replace(server)
	b.Set("key_url", Text(strings.TrimSuffix(server, "/")+"/pks/lookup?op=get&options=mr&search=0x"+id)).Set("fingerprint", When(len(id) >= 40, Text(id)))
}
