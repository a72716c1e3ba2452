package settings

import "strings"

// SSHDGlobals returns what sshd's files say outside of Match blocks: for each keyword in lower case, the
// arguments of each of its lines, in the order that sshd reads them. A file that cannot be read says nothing.
func SSHDGlobals(files Files) map[string][][]string {
	all := map[string][][]string{}
	r := reader{files: files}
	var hear func(path string, depth int)
	hear = func(path string, depth int) {
		data, _ := files.ReadFile(path)
		for _, st := range parseSSHD(string(data)) {
			if st.role == heading || depth > maxIncludeDepth {
				return
			}
			for _, pattern := range st.includes {
				for _, included := range r.glob(pattern) {
					hear(included, depth+1)
				}
			}
			if words := sshdArguments(st.spelt); st.role == assignment && words != nil {
				name := strings.ToLower(st.name)
				all[name] = append(all[name], words)
			}
		}
	}
	hear("/etc/ssh/sshd_config", 0)
	return all
}
