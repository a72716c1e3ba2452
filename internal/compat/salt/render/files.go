package render

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
	"trueup/internal/lang"
	"trueup/internal/lang/pyregexp"
)

// fileFunctions returns the functions that look into the machine's files.
func (m *Minion) fileFunctions() map[string]Func {
	stat := func(key string) Func {
		return func(a Args) Value {
			stats := m.stats(m.localPath(a), a.Flag(1, "follow_symlinks", true))
			if stats == nil {
				Fail("there is no %s", m.localPath(a))
			}
			return stats.Get(Str(key))
		}
	}
	return map[string]Func{
		"file.access": m.access,
		"file.contains": func(a Args) Value {
			return Bool(strings.Contains(m.textIfAny(a), strings.TrimSpace(Text(a.Need(1, "text")))))
		},
		"file.contains_regex": m.searchFile,
		"file.find":           m.find,
		"file.get_gid":        stat("gid"),
		"file.get_group":      stat("group"),
		"file.get_hash":       m.hashFile,
		"file.get_mode":       stat("mode"),
		"file.get_sum":        m.hashFile,
		"file.get_uid":        stat("uid"),
		"file.get_user":       stat("user"),
		"file.readlink": func(a Args) Value {
			if a.Flag(1, "canonicalize", false) {
				return Str(must(filepath.EvalSymlinks(m.localPath(a))))
			}
			return Str(must(os.Readlink(m.localPath(a))))
		},
		"file.search": m.searchFile,
		"file.stats": func(a Args) Value {
			stats := m.stats(m.localPath(a), a.Flag(2, "follow_symlinks", true))
			if stats == nil {
				Fail("there is no %s", m.localPath(a))
			}
			if a.Text(1, "hash_type", "") != "" {
				stats.Put("sum", m.hashFile(a))
			}
			return stats
		},
		"hashutil.digest_file": func(a Args) Value {
			return m.hashFile(Args{List: []Value{a.Need(0, "infile"), a.Get(1, "checksum", Str("md5"))}})
		},
	}
}

// fileFilters returns the filters that do.
func (m *Minion) fileFilters() map[string]Func {
	isText := func(a Args) bool {
		text := m.textIfAny(a)
		return utf8.ValidString(text) && !strings.Contains(text, "\x00")
	}
	return map[string]Func{
		"file_hashsum": m.hashFile,
		"get_uid":      func(a Args) Value { return cmp.Or(AsDict(m.userInfo(a)).Get(Str("uid")), None) },
		"is_bin_file":  func(a Args) Value { return Bool(!isText(a)) },
		"is_empty": func(a Args) Value {
			info, err := os.Stat(m.localPath(a))
			return Bool(err == nil && info.Size() == 0)
		},
		"is_text_file": func(a Args) Value { return Bool(Truth(m.pathTest(fs.FileMode.IsRegular, os.Stat)(a)) && isText(a)) },
		"list_files":   func(a Args) Value { return m.find(Args{List: a.List[:1]}) },
		"which":        m.which,
	}
}

// localPath returns the argument path, with a home in the place of ~.
func (m *Minion) localPath(a Args) string {
	path := Text(a.Need(0, "path"))
	first, _, _ := strings.Cut(path, "/")
	name, isHome := strings.CutPrefix(first, "~")
	if !isHome {
		return path
	}
	if home := os.Getenv("HOME"); name == "" && home != "" {
		return home + path[1:]
	}
	if user := must(m.machine().LookupUser(m.ctx, cmp.Or(name, fmt.Sprint(os.Geteuid())))); user != nil {
		return user.Home + path[len(first):]
	}
	return path
}

func (m *Minion) pathTest(fits func(fs.FileMode) bool, stat func(string) (fs.FileInfo, error)) Func {
	return func(a Args) Value {
		info, err := stat(m.localPath(a))
		return Bool(err == nil && fits(info.Mode()))
	}
}

func (m *Minion) textIfAny(a Args) string {
	data, _ := lang.ReadLocal(m.localPath(a)) // what cannot be read contains nothing
	return string(data)
}

func (m *Minion) hashFile(a Args) Value {
	return Str(digestOf(a.Text(1, "form", a.Text(1, "hash_type", "sha256")), string(must(lang.ReadLocal(m.localPath(a))))))
}

func (m *Minion) searchFile(a Args) Value {
	text, err := readText(m.localPath(a))
	if err != nil {
		return Bool(false)
	}
	var flags pyregexp.Flags
	for _, flag := range Items(listOf(a.Get(2, "flags", Int(pyregexp.Multiline)))) {
		if number, ok := flag.(Int); ok {
			flags |= pyregexp.Flags(number)
		}
		flags |= pyregexp.FlagNamed(Text(flag))
	}
	pattern := must(pyregexp.Compile(Text(a.Get(1, "regex", a.Get(1, "pattern", None))), flags))
	return Bool(must(pattern.Search(text)) != nil)
}

var accessModes = map[string]uint32{"f": 0, "x": 1, "w": 2, "r": 4}

func (m *Minion) access(a Args) Value {
	mode, known := accessModes[Text(a.Need(1, "mode"))]
	if !known {
		Fail("the mode of file.access is f, r, w or x")
	}
	return Bool(unix.Access(m.localPath(a), mode) == nil)
}

// fileKinds has Salt's word and the letter of find for each type of file.
var fileKinds = map[fs.FileMode]struct{ word, letter string }{
	0: {"file", "f"}, fs.ModeDir: {"dir", "d"}, fs.ModeSymlink: {"link", "l"}, fs.ModeNamedPipe: {"pipe", "p"},
	fs.ModeSocket: {"socket", "s"}, fs.ModeDevice: {"block", "b"}, fs.ModeDevice | fs.ModeCharDevice: {"char", "c"},
}

// stats is file.stats, or nil if there is no such file.
func (m *Minion) stats(path string, follow bool) *Dict {
	info, err := os.Lstat(path)
	if err != nil {
		return nil
	}
	stat := unix.Lstat
	if target, err := os.Stat(path); err == nil && follow {
		info = target
		stat = unix.Stat
	}
	var s unix.Stat_t
	if stat(path, &s) != nil {
		return nil
	}
	target, _ := filepath.EvalSymlinks(path) // a dangling link has none
	seconds := func(t unix.Timespec) Value { return Float(float64(t.Sec) + float64(t.Nsec)*1e-9) }
	return (&Dict{}).Put("inode", Int(s.Ino)).Put("uid", Int(s.Uid)).Put("gid", Int(s.Gid)).
		Put("group", nameOr(m.groupInfo, Int(s.Gid))).Put("user", nameOr(m.userInfo, Int(s.Uid))).
		Put("atime", seconds(s.Atim)).Put("mtime", seconds(s.Mtim)).Put("ctime", seconds(s.Ctim)).
		Put("size", Int(s.Size)).Put("mode", Str(fmt.Sprintf("%04o", s.Mode&0o7777))).
		Put("type", Str(fileKinds[info.Mode().Type()].word)).Put("target", Str(cmp.Or(target, path)))
}

// nameOr returns the name of the account that has an id, or else the id.
func nameOr(info Func, id Value) Value {
	return cmp.Or(AsDict(info(Args{List: []Value{id}})).Get(Str("name")), id)
}

// find is file.find, as far as that only reads.
func (m *Minion) find(a Args) Value {
	if len(a.List) > 1 {
		Fail("file.find takes only named options after its path")
	}
	var tests []func(path string) bool
	for option, value := range a.Named.All() {
		if !slices.Contains([]string{"path", "mindepth", "maxdepth", "print"}, Text(option)) {
			tests = append(tests, m.findTest(Text(option), Text(value)))
		}
	}
	found := map[string]bool{}
	var walk func(path string, depth int)
	walk = func(path string, depth int) {
		if depth >= a.Int(byNameOnly, "mindepth", 0) && !slices.ContainsFunc(tests, func(test func(string) bool) bool { return !test(path) }) {
			found[path] = true
		}
		if info, err := os.Lstat(path); err != nil || (depth > 0 && !info.IsDir()) || depth == a.Int(byNameOnly, "maxdepth", -1) {
			return
		}
		entries, _ := os.ReadDir(path) // what cannot be read has nothing to find
		for _, entry := range entries {
			walk(strings.TrimSuffix(path, "/")+"/"+entry.Name(), depth+1)
		}
	}
	for _, top := range must(filepath.Glob(m.localPath(a))) {
		walk(top, 0)
	}
	columns := strings.Fields(strings.ReplaceAll(a.Text(byNameOnly, "print", "path"), ",", " "))
	rows := mapItems(Strs(slices.Sorted(maps.Keys(found))...), func(path Value) Value {
		row := mapItems(Strs(columns...), func(column Value) Value { return m.findColumn(Text(column), Text(path)) })
		if len(row.Items) == 1 {
			return row.Items[0]
		}
		return row
	})
	slices.SortStableFunc(rows.Items, Compare)
	return rows
}

func (m *Minion) findColumn(column, path string) Value {
	switch column {
	case "path":
		return Str(path)
	case "name":
		return Str(filepath.Base(path))
	case "size", "user", "group":
		return Traverse(m.stats(path, true), column, ":", None)
	}
	return fail("print=" + column + " of file.find is not supported")
}

var ownerKeys = map[string][]string{"owner": {"user", "uid"}, "group": {"group", "gid"}}

func (m *Minion) findTest(option, value string) func(path string) bool {
	switch option {
	case "name":
		matches := Globber(value)
		return func(path string) bool { return matches(filepath.Base(path)) }
	case "iname":
		matches := Globber(strings.ToLower(value))
		return func(path string) bool { return matches(strings.ToLower(filepath.Base(path))) }
	case "regex", "iregex":
		if option == "iregex" {
			value = "(?i)" + value
		}
		pattern := must(pyregexp.Compile(value, 0))
		return func(path string) bool { return must(pattern.Match(filepath.Base(path))) != nil }
	case "type":
		return func(path string) bool {
			info, err := os.Stat(path)
			if err != nil {
				return strings.Contains(value, "l")
			}
			return strings.Contains(value, fileKinds[info.Mode().Type()].letter)
		}
	case "owner", "group":
		wanted := strings.Fields(strings.ReplaceAll(value, ",", " "))
		keys := ownerKeys[option]
		return func(path string) bool {
			stats := m.stats(path, true)
			return slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(wanted, Text(Traverse(stats, key, ":", None))) })
		}
	case "grep":
		return func(path string) bool { return Truth(m.searchFile(Args{List: Strs(path, value).Items})) }
	}
	Fail("the option %s of file.find is not supported", option)
	return nil
}
