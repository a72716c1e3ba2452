package cloudconfig

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
)

// The fields of fstab, in their order.
const (
	fstabDevice = iota
	fstabPath
	fstabType
	fstabOptions
	fstabDump
	fstabPass
	fstabFields
)

// fstabDefaults are cloud-init's values for the fields that neither a row nor mount_default_fields has.
var fstabDefaults = [fstabFields]string{
	fstabType:    "auto",
	fstabOptions: "defaults,nofail",
	fstabDump:    "0",
	fstabPass:    "2",
}

func (t *translator) mounts() {
	step := t.step("mounts", Network)
	defaults := t.config.Get("mount_default_fields").List()
	for _, row := range t.config.Get("mounts").List() {
		t.mount(step, row, defaults)
	}
	addSwapFile(step, t.config.Get("swap"))
}

func (t *translator) mount(step *Step, row *yaml11.Node, defaults []*yaml11.Node) {
	fields := row.List()
	if !row.Is(yaml11.List) || len(fields) > fstabFields {
		row.Errorf("It must be a list of up to six fields of fstab.")
		return
	}
	field := func(i int) string {
		for _, n := range []*yaml11.Node{itemAt(fields, i), itemAt(defaults, i)} {
			if n.Given() && n.Str() != "None" {
				return n.Str()
			}
		}
		return fstabDefaults[i]
	}
	number := func(i int) hcl.Expr { return hcl.Int(row.Like(yaml11.String, field(i)).Number(0)) }
	if field(fstabPath) == "" {
		return // such a row cancels a default mount of cloud-init's, and there are none here
	}
	device := t.device(field(fstabDevice), row)
	if device == "" {
		return
	}
	if field(fstabType) == "swap" {
		step.Add("swap", device, "device", row.Place)
		return
	}
	b := step.Add("mount", field(fstabPath), "path", row.Place).
		Set("device", hcl.Quote(device)).
		Set("type", hcl.Quote(field(fstabType))).
		Set("options", hcl.Quote(field(fstabOptions))).
		Set("dump", number(fstabDump)).
		Set("pass", number(fstabPass))
	if slices.Contains(strings.Split(field(fstabOptions), ","), "noauto") {
		b.Set("ensure", `"unmounted"`)
	}
}

// addSwapFile translates the key swap. The size "auto" is that of the memory, up to maxsize and to 4 GiB.
func addSwapFile(step *Step, swap *yaml11.Node) {
	const autoLimit = 4096
	name := cmp.Or(swap.Get("filename").Str(), "/swap.img")
	size := swap.Get("size")
	limit := mebibytes(swap.Get("maxsize"))
	if limit == 0 || limit > autoLimit {
		limit = autoLimit
	}
	if size.Str() == "auto" {
		auto := fmt.Sprintf(`"${min(%d, floor(fact.memory.total_bytes / 1048576))}M"`, limit)
		step.Add("swap", name, "device", swap.Place).Set("size", hcl.Expr(auto))
	} else if fixed := mebibytes(size); fixed > 0 {
		step.Add("swap", name, "device", swap.Place).Set("size", hcl.Quote(fmt.Sprint(fixed, "M")))
	}
}

func mebibytes(n *yaml11.Node) int {
	match := regexp.MustCompile(`^(\d+\.?\d*)\s*([KMGT]?)I?B?$`).FindStringSubmatch(strings.ToUpper(cmp.Or(n.Str(), "0")))
	if match == nil {
		n.Errorf("It must be a number of bytes, or a size such as 2G.")
		return 0
	}
	number, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
	unit := int64(1) << (10 * strings.Index(" KMGT", match[2]))
	return int(number * float64(unit) / (1 << 20))
}
