//go:build nodes

package nodes

import (
	"fmt"
	"strings"
)

// referenceNode returns the same 200 resources for trueup and for each peer, by the name of each
// file: 10 installed packages, 10 users, 15 directories, 155 files, 5 units, and 5 services that each watch a file.
func referenceNode() map[string]string {
	const (
		packages = "bash coreutils dash dpkg findutils grep gzip sed tar util-linux"
		unit     = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
	)
	var states, playbook, handlers, manifest, policy strings.Builder
	// add writes one resource for each, with the same values.
	add := func(block, task, resource, promise string, values ...string) {
		fill := strings.NewReplacer("<1>", values[0], "<2>", values[len(values)-1]).Replace
		for out, text := range map[*strings.Builder]string{&states: block, &playbook: task, &manifest: resource, &policy: promise} {
			if text != "" {
				out.WriteString(fill(text) + "\n")
			}
		}
	}
	// One task for all, as Ansible's manual advises.
	playbook.WriteString("- apt: {name: [" + strings.ReplaceAll(packages, " ", ", ") + "]}\n")
	for name := range strings.FieldsSeq(packages) {
		add(`package "<1>" {}`, "", `package { '<1>': ensure => installed }`, "packages:\n"+`"<1>" policy => "present", package_module => apt_get;`, name)
	}
	for i := range 10 {
		add(`user "<1>" { create_home = false }`, "- user: {name: <1>, create_home: false}", `user { '<1>': ensure => present }`, `users: "<1>" policy => "present", shell => "/bin/sh";`, fmt.Sprint("u", i))
	}
	for i := range 15 {
		add(`directory "<1>" { mode = "0755" }`, "- file: {path: <1>, state: directory, mode: '0755'}",
			`file { '<1>': ensure => directory, mode => '0755' }`, `files: "<1>/." create => "true", perms => m("755");`, fmt.Sprint("/srv/d", i))
	}
	for i := range 155 {
		notify := ""
		classes := ""
		if i < 5 {
			notify = ", notify: s<2>"
			classes = `, classes => if_repaired("f<2>")`
		}
		add("file \"<1>\" {\n  content = \"<2>\\n\"\n  mode = \"0644\"\n}", `- {copy: {dest: <1>, content: "<2>\n", mode: '0644'}`+notify+"}",
			`file { '<1>': content => "<2>\n", mode => '0644' }`, `files: "<1>" create => "true", content => "<2>$(const.n)", perms => m("644")`+classes+";",
			fmt.Sprintf("/srv/d%d/f%d", i%15, i), fmt.Sprint(i))
	}
	for i := range 5 {
		add(`systemd_unit "s<1>" { content = <2> }`, "- copy: {dest: /etc/systemd/system/s<1>.service, content: <2>, mode: '0644'}",
			`file { '/etc/systemd/system/s<1>.service': content => <2>, mode => '0644' }`,
			`files: "/etc/systemd/system/s<1>.service" create => "true", content => "`+unit+`", perms => m("644");`, fmt.Sprint(i), fmt.Sprintf("%q", unit))
	}
	for i := range 5 {
		add(`service "s<1>" { watch = [file["/srv/d<1>/f<1>"]] }`, "- systemd: {name: s<1>, state: started, enabled: true}",
			`service { 's<1>': ensure => running, enable => true, subscribe => File['/srv/d<1>/f<1>'] }`,
			"services:\nany::\n"+`"s<1>" service_policy => "start";`+"\nf<1>::\n"+`"s<1>" service_policy => "restart";`, fmt.Sprint(i))
		fmt.Fprintf(&handlers, "- {name: s%[1]d, systemd: {name: s%[1]d, state: restarted}}\n", i)
	}
	indent := strings.NewReplacer("\n", "\n  ").Replace
	return map[string]string{
		"states/main.hcl": states.String(), "site.pp": manifest.String(), "ansible.cfg": ansibleConfig,
		"playbook.yaml": indent("- hosts: all\ngather_facts: false\ntasks:\n" + playbook.String() + "handlers:\n" + handlers.String()),
		"site.cf":       `body common control { bundlesequence => { "main" }; inputs => { "$(sys.libdir)/stdlib.cf" }; }` + "\nbundle agent main {\n" + policy.String() + "}\n",
	}
}

const ansibleConfig = `[defaults]
strategy_plugins = /usr/lib/python3/dist-packages/ansible_mitogen/plugins/strategy
strategy = mitogen_linear
interpreter_python = /usr/bin/python3
forks = 20
`
