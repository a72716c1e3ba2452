package systemd

import (
	"path/filepath"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
)

// InstallLinks returns the links that enabling makes for a unit whose file holds text. known is
// false if only systemd can tell, as with a specifier.
func InstallLinks(name, text string) (links []string, known bool) {
	options, err := unit.DeserializeOptions(strings.NewReader(text))
	if err != nil {
		return nil, false
	}
	// A link is named by a value of one of these settings, and its suffix.
	suffixes := map[string]string{"WantedBy": ".wants/" + name, "RequiredBy": ".requires/" + name, "UpheldBy": ".upholds/" + name}
	if Template(name) == name {
		suffixes["Alias"] = ""
	}
	values := map[string][]string{}
	for _, option := range options {
		if _, ok := suffixes[option.Name]; !ok || option.Section != "Install" {
			continue
		}
		if option.Value == "" { // an empty setting resets the list
			values[option.Name] = nil
		}
		values[option.Name] = append(values[option.Name], strings.Fields(strings.ReplaceAll(option.Value, "\\\n", " "))...)
	}
	for setting, others := range values {
		for _, other := range others {
			if CheckName(other) != nil {
				return nil, false
			}
			if other != name {
				links = append(links, filepath.Join(unitDirs[0], other+suffixes[setting]))
			}
		}
	}
	return links, true
}
