package saltedit

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// Keys is file.keyvalue.
type Keys struct {
	Set             []Setting `arg:"set,required"`
	Separator       string    `arg:"separator"`
	Count           *int      `arg:"count"`
	All             bool      `arg:"all"`
	Uncomment       *string   `arg:"uncomment"`
	IgnoreKeyCase   bool      `arg:"ignore_key_case"`
	IgnoreValueCase bool      `arg:"ignore_value_case"`
	At              string    `arg:"at" enum:"end,start"`
}

// Setting is a key and its value. Only an INI file has sections.
type Setting struct {
	Section string `arg:"section"`
	Key     string `arg:"key"`
	Value   string `arg:"value"`
}

// Rewrite returns the edited text.
func (k *Keys) Rewrite(text string) (string, error) {
	lines := splitLines(text)
	separator := cmp.Or(k.Separator, "=")
	for _, setting := range k.Set {
		wanted := *cmp.Or(k.Count, new(1))
		if k.All {
			wanted = -1
		}
		for i, line := range lines {
			bare := strings.TrimLeftFunc(line, k.isLead)
			key, value, found := strings.Cut(bare, separator)
			if !found || !isSame(key, setting.Key, k.IgnoreKeyCase) {
				continue
			}
			isRight := isSame(strings.TrimSpace(value), strings.TrimSpace(setting.Value), k.IgnoreValueCase)
			switch isCommented := bare != line; {
			case isCommented && wanted <= 0:
			case wanted == 0:
				lines[i] = ""
			case isCommented || !isRight:
				lines[i] = key + separator + setting.Value + "\n"
			}
			if wanted > 0 {
				wanted--
			}
		}
		added := setting.Key + separator + setting.Value + "\n"
		if wanted > 0 && k.At == "start" {
			lines = slices.Insert(lines, 0, added)
		} else if wanted > 0 && k.At == "end" {
			lines = splitLines(ended(strings.Join(lines, ""), "\n") + added)
		}
	}
	return strings.Join(lines, ""), nil
}

// isLead reports whether a character may stand before a key.
func (k *Keys) isLead(c rune) bool {
	if k.Uncomment == nil {
		return unicode.IsSpace(c)
	}
	return strings.ContainsRune(*k.Uncomment, c)
}

func isSame(a, b string, ignoreCase bool) bool {
	return a == b || (ignoreCase && strings.EqualFold(a, b))
}
