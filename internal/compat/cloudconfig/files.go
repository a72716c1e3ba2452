package cloudconfig

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// moment is when a file is written.
type moment uint8

const (
	early moment = iota
	// afterUsers is for a file of a user that the same config makes. cloud-init fails on those.
	afterUsers
	deferred
)

// file is an entry of write_files. fetched means that it has a source to download.
type file struct {
	from             *yaml11.Node
	path, mode       string
	owner, group     string
	content          []byte
	appends, fetched bool
	when             moment
}

func (t *translator) readFiles() (files []*file) {
	for _, entry := range t.config.Get("write_files").List() {
		var f *file
		if !t.isValid(func() { f = t.readFileEntry(entry) }) {
			entry.Take()
			continue
		}
		if module := f.module(); !t.runs(module) {
			t.noteUnlisted(entry.Take().Place, entry.Path, module)
			continue
		}
		// An entry must not overtake an earlier one for the same file that waits for the users.
		if f.when == early && slices.ContainsFunc(files, func(other *file) bool { return other.path == f.path && other.when == afterUsers }) {
			f.when = afterUsers
		}
		if i := f.lastForSamePath(files); i >= 0 && !files[i].fetched && (!f.fetched || !f.appends) {
			f.absorb(files[i])
			files = slices.Delete(files, i, i+1)
		}
		files = append(files, f)
	}
	return files
}

func (f *file) module() string {
	if f.when == deferred {
		return "write_files_deferred"
	}
	return "write_files"
}

// lastForSamePath returns the index of the last entry that writes the same file at the same moment, or -1.
func (f *file) lastForSamePath(earlier []*file) int {
	for i, other := range slices.Backward(earlier) {
		if other.path == f.path && other.when == f.when {
			return i
		}
	}
	return -1
}

// absorb makes one entry of two for the same file. One that appends keeps the mode and the owner that it leaves out.
func (f *file) absorb(earlier *file) {
	if !f.appends {
		return
	}
	f.content = slices.Concat(earlier.content, f.content)
	f.appends = earlier.appends
	f.mode = cmp.Or(f.mode, earlier.mode)
	if f.owner == "" && f.group == "" {
		f.owner = earlier.owner
		f.group = earlier.group
	}
}

func (t *translator) readFileEntry(entry *yaml11.Node) *file {
	f := &file{from: entry, path: path.Join("/", entry.Get("path").Str()), appends: entry.Get("append").Flag(false)}
	f.owner, f.group, _ = strings.Cut(entry.Get("owner").Str(), ":")
	f.mode = readMode(entry.Get("permissions"))
	f.content = decode(entry.Get("content"), entry.Get("encoding"))
	f.fetched = entry.Get("source").Given()
	if entry.Get("defer").Flag(false) {
		f.when = deferred
	} else if slices.ContainsFunc(t.users, f.needsUser) || t.makesGroup(f.group) {
		f.when = afterUsers
	}
	if f.path == "/" && entry.Is(yaml11.Map) {
		entry.Errorf("It needs a path.")
	}
	return f
}

// needsUser reports whether the file can be written only once the config has made a user.
func (f *file) needsUser(a *account) bool {
	if a.name == "root" || !a.declared {
		return false
	}
	return f.owner == a.name || f.group == a.name || strings.HasPrefix(f.path, a.home()+"/")
}

// readMode reads a string as octal, and a number by its value. A number such as 644 is decimal to YAML
// but was meant as octal, so it is read that way, with a warning.
func readMode(n *yaml11.Node) string {
	if !n.Given() {
		return ""
	}
	mode, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(n.Str()), "0o"), 8, 32)
	valid := err == nil
	if isDecimal := n.Is(yaml11.Int) && n.Text[0] != '0'; isDecimal {
		if valid && meantAsOctal(n) {
			n.Note(diag.Warning, n.Path+" is a decimal number",
				fmt.Sprintf("cloud-init would make %04o of it. It is taken for %04o; write '%04[2]o'.", n.Int(), mode))
		} else {
			mode = n.Int()
			valid = true
		}
	}
	if !valid || mode < 0 || mode > 0o7777 {
		n.Errorf("It must be a mode, such as '0644'.")
	}
	return fmt.Sprintf("%04o", mode)
}

// meantAsOctal reports whether a decimal number is too large for plain permissions, or is spelt like a common mode.
func meantAsOctal(n *yaml11.Node) bool {
	return n.Int() > 0o777 || slices.Contains([]string{"400", "440", "444", "500"}, n.Text)
}

// decode returns a file's content. An encoding is base64, gzip or both, as in "gz+b64".
func decode(content, encoding *yaml11.Node) []byte {
	data := []byte(content.Str())
	name := strings.ToLower(strings.TrimSpace(encoding.Str()))
	if !content.Given() {
		return nil
	}
	compression, inBase64 := strings.CutSuffix(strings.ReplaceAll(name, "base64", "b64"), "b64")
	var err error
	if inBase64 {
		var hadStrays bool
		data, hadStrays, err = yaml11.DecodeBase64(string(data))
		if hadStrays {
			content.Note(diag.Warning, content.Path+" has characters that are not base64", "They are left out, so check that it is complete.")
		}
	}
	compression = strings.TrimSuffix(compression, "+")
	switch {
	case err != nil:
	case compression == "gz" || compression == "gzip":
		data, err = gunzip(data)
	case compression != "" && compression != "text/plain":
		encoding.Note(diag.Warning, encoding.Path+" is unknown", "The content is written as it stands.")
	}
	if err != nil {
		content.Errorf("It is not in its encoding: %v.", err)
	}
	return data
}

func (t *translator) files(name string, stage Stage, when moment) *Step {
	step := t.step(name, stage)
	step.Outdates = true
	made := map[string]bool{}
	for _, f := range t.writeFiles {
		if f.when != when {
			continue
		}
		for _, dir := range slices.Backward(slices.Collect(resource.Ancestors(f.path))) {
			if !made[dir] && t.ownsParent(f, dir) {
				step.Add("directory", dir, "path", f.from.Place).
					Set("owner", hcl.Text(f.owner)).
					Set("group", hcl.Text(f.group)).
					Set("makedirs", "true").
					Set("creates", hcl.Text(dir))
			}
			made[dir] = true
		}
		t.file(step, f)
	}
	return step
}

// writes reports whether an entry of write_files is for that path at that moment.
func (t *translator) writes(path string, when moment) bool {
	return slices.ContainsFunc(t.writeFiles, func(f *file) bool { return f.path == path && f.when == when })
}

// ownsParent reports whether a missing directory above a file gets the file's owner. Those at the top
// level do not, and neither do homes and the directories above them.
func (t *translator) ownsParent(f *file, dir string) bool {
	leadsToHome := slices.ContainsFunc(t.users, func(a *account) bool { return strings.HasPrefix(a.home()+"/", dir+"/") })
	if f.owner == "" || f.owner == "root" || strings.Count(dir, "/") < 2 || leadsToHome {
		return false
	}
	return !t.exists(dir)
}

func (t *translator) file(step *Step, f *file) {
	switch {
	case f.fetched:
		t.download(step, f)
	case f.isKernels():
		t.shell(step, "write_"+f.path, f.from.Place, `cat "$1" >"$2"`+"\n", t.assetPath(f.path, f.content), hcl.Quote(f.path))
	case !f.appends:
		t.fileBlock(step, f).Set("source", hcl.Quote(t.Asset(f.path, f.content, t.assetMode(f))))
	case t.Booting || !utf8.Valid(f.content):
		t.appendExactly(step, f, t.assetPath(f.path, f.content))
	default: // by hand it must be safe to repeat
		t.fileBlock(step, f)
		step.Add("file_block", f.path, "", f.from.Place).
			Set("path", hcl.Quote(f.path)).
			Set("markers", "false").
			Set("content", cmp.Or(hcl.Script(string(f.content)), `""`)).
			Set("sensitive", hcl.When(t.isPrivate(f), "true"))
	}
}

// isKernels reports whether the path is a setting of the kernel's, which cannot be replaced by another file.
func (f *file) isKernels() bool {
	return strings.HasPrefix(f.path, "/proc/") || strings.HasPrefix(f.path, "/sys/")
}

// fileBlock adds the block that gives a file its owner and its mode, and makes it if it is missing.
func (t *translator) fileBlock(step *Step, f *file) *hcl.Block {
	b := step.Add("file", f.path, "path", f.from.Place).
		Set("follow", "true").
		Set("sensitive", hcl.When(!f.appends && t.isPrivate(f), "true"))
	f.setAttributes(b)
	return b
}

// appendOnce adds the bytes of $1 to the file $2. $3 records where they start, so that a repeat after a power cut
// does not add them again.
const appendOnce = `if [ -s "$3" ]; then
  found=$(tail -c "+$(($(cat "$3") + 1))" "$2" | head -c "$(wc -c <"$1")" | cksum)
  if [ "$found" = "$(cksum <"$1")" ]; then exit 0; fi
fi
mkdir -p "${3%/*}"
wc -c <"$2" >"$3"
sync "$3"
cat "$1" >>"$2"
`

// appendExactly adds the bytes of a file to the entry's, whatever that holds. The file's block comes first, since
// it refuses a link that a user could have planted.
func (t *translator) appendExactly(step *Step, f *file, content hcl.Expr) *hcl.Block {
	dir := "/var/lib/cloud/sem"
	if t.Booting {
		dir = instanceDir + "/sem"
	}
	record := dir + "/append-" + digest(fmt.Append(nil, f.path, f.from.Path, f.content))[:16]
	attributes := t.fileBlock(step, f)
	return t.shell(step, "append_"+f.path, f.from.Place, appendOnce, content, hcl.Quote(f.path), hcl.Quote(record)).
		Set("require", hcl.List(attributes.Ref()))
}

// instanceDir has what belongs to the present instance alone.
const instanceDir = "/var/lib/cloud/instance"

// downloadsDir takes what is fetched before it can be put in its place.
const downloadsDir = "/run/cloud-init/downloads"

func (t *translator) isLink(path string) bool {
	if t.Root == nil {
		return false
	}
	info, err := fs.Lstat(t.Root, lang.FSName(path))
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// download fetches a file from its source. If it also has content, that is written when the download fails.
func (t *translator) download(step *Step, f *file) {
	source := f.from.Get("source")
	var headers []hcl.Field
	for _, header := range source.Get("headers").Entries() {
		headers = append(headers, hcl.Field{
			Name:  header.Key.Text,
			Value: "sensitive(" + hcl.Quote(header.Value.Str()) + ")",
		})
	}
	target := f.path
	isIndirect := f.appends || t.isLink(f.path)
	if isIndirect {
		target = downloadsDir + "/" + digest([]byte(f.from.Path + f.path))[:16]
	}
	download := step.Add("download", target, "path", f.from.Place).
		Set("url", hcl.Quote(source.Get("uri").Str())).
		Set("skip_checksum", "true").
		Set("headers", hcl.Object(headers...))
	if isIndirect {
		download.Set("mode", `"0600"`).Set("makedirs", "true")
		t.putFetched(step, f, target).Set("onlyif", hcl.Texts("test", "-f", target))
	} else {
		f.setAttributes(download)
	}
	if f.content == nil {
		return
	}
	var fallback *hcl.Block
	if f.appends {
		fallback = t.appendExactly(step, f, t.assetPath(f.path, f.content))
	} else {
		fallback = t.fileBlock(step, f).Set("source", hcl.Quote(t.Asset(f.path, f.content, t.assetMode(f))))
	}
	fallback.Set("onfail", hcl.List(download.Ref()))
}

// putFetched adds the block that takes a download to the entry's path.
func (t *translator) putFetched(step *Step, f *file, fetched string) *hcl.Block {
	if f.appends {
		return t.appendExactly(step, f, hcl.Quote(fetched))
	}
	return t.fileBlock(step, f).Set("source", hcl.Quote(fetched))
}

// isPrivate reports whether a file's diff must stay out of the report: if others cannot read the file,
// and always at boot, whose report goes to the journal and the console.
func (t *translator) isPrivate(f *file) bool {
	return t.Booting || (f.mode != "" && !strings.ContainsAny(f.mode[3:], "4567"))
}

// assetMode returns the mode of a file's content among the states. A private source has its diff hidden.
func (t *translator) assetMode(f *file) fs.FileMode {
	if t.isPrivate(f) {
		return 0o600
	}
	return 0o644
}

// setAttributes sets the owner and the mode. A file that is only appended to keeps those that the entry leaves out.
func (f *file) setAttributes(b *hcl.Block) {
	owner := f.owner
	mode := f.mode
	if !f.appends {
		owner = cmp.Or(owner, "root")
		mode = cmp.Or(mode, "0644")
	}
	b.Set("owner", hcl.Text(owner))
	b.Set("group", hcl.Text(f.group))
	b.Set("mode", hcl.Text(mode))
	b.Set("makedirs", "true")
}
