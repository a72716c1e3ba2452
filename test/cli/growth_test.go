package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// maxGrowth is how many times the time and the memory ten times the input may cost.
const maxGrowth = 15

// shape is a kind of input that can be made in any size.
type shape struct {
	name  string
	small int
	// prepare puts the input in dir, and returns one measurement of it.
	prepare func(b *testing.B, dir string, count int) func() cost
}

// BenchmarkGrowth measures each shape in two sizes, and fails if the larger costs too much more.
func BenchmarkGrowth(b *testing.B) {
	for _, s := range slices.Concat(resourceShapes(), valueShapes(), saltShapes()) {
		var small cost
		for _, count := range []int{s.small, 10 * s.small} {
			b.Run(fmt.Sprint(s.name, "-", count), func(b *testing.B) {
				got := median(s.prepare(b, b.TempDir(), count))
				got.report(b)
				if count == s.small {
					small = got
				} else if small.time > 0 { // unless -bench has left it out
					checkGrowth(b, "time", float64(got.time)/float64(small.time))
					checkGrowth(b, "memory", got.memory/small.memory)
				}
			})
		}
	}
}

func checkGrowth(b *testing.B, what string, ratio float64) {
	b.ReportMetric(ratio, "x-"+what)
	if ratio > maxGrowth {
		b.Errorf("ten times the input takes %.1f times the %s, and may take %d", ratio, what, maxGrowth)
	}
}

// median returns the median time of five measurements, and their greatest memory.
func median(once func() cost) cost {
	var all []cost
	peak := 0.0
	for i := range 5 {
		all = append(all, once())
		peak = max(peak, all[i].memory)
	}
	slices.SortFunc(all, func(a, b cost) int { return cmp.Compare(a.time, b.time) })
	return cost{time: all[2].time, memory: peak}
}

// repeat joins a text for each number below count, which takes the place of each #.
func repeat(count int, text string) string {
	var all strings.Builder
	for i := range count {
		all.WriteString(strings.ReplaceAll(text, "#", fmt.Sprint(i)))
	}
	return all.String()
}

// unchanged measures states that are already applied.
func unchanged(block func(i, count int) string) func(*testing.B, string, int) func() cost {
	return func(b *testing.B, dir string, count int) func() cost {
		var text strings.Builder
		for i := range count {
			text.WriteString(block(i, count))
		}
		write(b, dir, "main.hcl", text.String())
		write(b, dir, "site/main.hcl", siteModule)
		measure(b, dir, "apply")
		return func() cost { return measure(b, dir, "apply", "--detailed-exitcode") }
	}
}

const siteModule = `variable "name" { type = string }
directory "own" { path = "../${var.name}" }
file "pages" {
  for_each = toset(["a", "b", "c", "d"])
  path     = "../${var.name}/${each.key}"
  content  = var.name
}
`

const edit = "file_line \"l#\" {\n  path = \"edited\"\n  line = \"setting # is on\"\n}\n"

func resourceShapes() []shape {
	return []shape{
		{"flat", 2000, unchanged(func(i, _ int) string {
			if i%20 == 0 {
				return fmt.Sprintf("directory \"d%d\" {}\n", i/20)
			}
			return fmt.Sprintf("file \"d%d/f%d\" {\n  content = \"${fact.hostname} %[2]d\\n\"\n  mode = \"0644\"\n}\n", i/20, i)
		})},
		// Each requires the one below it, so the order is the reverse of the written one.
		{"chain", 2000, unchanged(func(i, count int) string {
			if i == count-1 {
				return fmt.Sprintf("file \"f%d\" {}\n", i)
			}
			return fmt.Sprintf("file \"f%d\" {\n  content = \"%[1]d\\n\"\n  require = [file.f%d]\n}\n", i, i+1)
		})},
		{"modules", 200, unchanged(func(i, _ int) string {
			return fmt.Sprintf("module \"m%d\" {\n  source = \"./site\"\n  name = \"m%[1]d\"\n}\n", i)
		})},
		{"edits", 100, func(b *testing.B, dir string, count int) func() cost {
			write(b, dir, "main.hcl", repeat(count, edit))
			return func() cost {
				write(b, dir, "edited", repeat(1000, "line # was here before\n"))
				return measure(b, dir, "apply")
			}
		}},
		{"edits-unchanged", 100, func(b *testing.B, dir string, count int) func() cost {
			write(b, dir, "main.hcl", repeat(count, edit))
			write(b, dir, "edited", repeat(count, "setting # is on\n"))
			return func() cost { return measure(b, dir, "apply", "--detailed-exitcode") }
		}},
		{"undo", 200, func(b *testing.B, dir string, count int) func() cost {
			write(b, dir, "main.hcl", "directory \"d\" {}\n"+repeat(count, "file \"d/f#\" { content = \"#\" }\n"))
			return func() cost {
				measure(b, dir, "apply")
				return measure(b, dir, "undo")
			}
		}},
	}
}

// valueShapes plan a resource for each key of a large map.
func valueShapes() []shape {
	const typed = "type = map(object({ name = string, port = number, tls = optional(bool, true) }))"
	each := func(content string) string {
		return "file \"f\" {\n  for_each = nonsensitive(keys(var.sites))\n  path = each.key\n  content = " + content + "\n}\n"
	}
	of := func(name string, small int, variable, blocks string) shape {
		return shape{name, small, func(b *testing.B, dir string, count int) func() cost {
			sites := repeat(count, `,"s#": {"name": "site number #", "port": #}`)
			write(b, dir, "values.json", `{"sites": {`+sites[1:]+"}}")
			write(b, dir, "main.hcl", "variable \"sites\" {\n"+variable+"\n}\n"+blocks)
			write(b, dir, "site.tmpl", "${sites[key].name}")
			write(b, dir, "site/main.hcl", "variable \"key\" {}\nvariable \"sites\" { "+typed+" }\n"+
				"file \"f\" {\n  path = var.key\n  content = lookup(var.sites, var.key).name\n}\n")
			return func() cost { return measure(b, dir, "plan", "--var-file", "values.json") }
		}}
	}
	return []shape{
		of("index", 1000, "", each("var.sites[each.key].name")),
		of("lookup", 1000, "", each("lookup(var.sites, each.key).name")),
		of("functions", 1000, "", each(`"${contains(keys(var.sites), each.key)} ${length(var.sites)} ${try(merge(var.sites, {}), {})[each.key].name}"`)),
		of("template", 1000, "", each(`templatefile("site.tmpl", { sites = var.sites, key = each.key })`)),
		of("typed-map", 2000, typed, each("var.sites[each.key].name")),
		of("sensitive-map", 2000, typed+"\nsensitive = true", each("lookup(var.sites, each.key).name")),
		of("map-to-modules", 1000, typed, "module \"m\" {\n  for_each = var.sites\n  source = \"./site\"\n  key = each.key\n  sites = var.sites\n}\n"),
	}
}

// saltShapes plan a tree in which each SLS includes the one before it, and each state requires that one.
func saltShapes() []shape {
	of := func(name string, files func(count int) int) shape {
		return shape{name, 500, func(b *testing.B, dir string, count int) func() cost {
			last := files(count) - 1
			for i := range last + 1 {
				state := fmt.Sprintf("%s/out/%d-#:\n  file.managed:\n    - contents: a\n    - makedirs: true\n", dir, i)
				include := ""
				if i > 0 {
					include = fmt.Sprintf("include: [s%d]\n", i-1)
					state += fmt.Sprintf("    - require:\n      - sls: s%d\n", i-1)
				}
				write(b, dir, fmt.Sprintf("salt/s%d.sls", i), include+repeat(count/files(count), state))
			}
			return func() cost { return measure(b, dir, "plan", "--salt", "salt", "--sls", fmt.Sprint("s", last)) }
		}}
	}
	return []shape{
		of("salt-two-files", func(int) int { return 2 }),
		of("salt-files-of-fifty", func(count int) int { return count / 50 }),
	}
}
