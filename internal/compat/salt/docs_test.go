package salt

import (
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestTheManualListsEveryFunction(t *testing.T) {
	page, err := os.ReadFile("../../../docs/salt.md")
	if err != nil {
		t.Fatal(err)
	}
	var listed []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\| ([^:|]*)").FindAllStringSubmatch(string(page), -1) {
		for _, function := range regexp.MustCompile(`\w+`).FindAllString(row[2], -1) {
			listed = append(listed, row[1]+"."+function)
		}
	}
	slices.Sort(listed)
	if !slices.Equal(listed, Functions()) {
		t.Errorf("the manual has\n%v, and there are\n%v", listed, Functions())
	}
}
