package datasource

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

const agentCopy = "/var/lib/waagent/ovf-env.xml"

// azureWithDisc returns the files of a machine whose disc has a password and a key, but no custom data.
func azureWithDisc(key string) texts {
	disc := strings.Replace(ovf, "<ns1:CustomData>VQ==</ns1:CustomData>",
		"<ns1:UserPassword>s3cret</ns1:UserPassword><ns1:SSH><ns1:PublicKeys><ns1:PublicKey>"+key+"</ns1:PublicKey></ns1:PublicKeys></ns1:SSH>", 1)
	return texts{"chassis_asset_tag": azureTag, "product_uuid": "a", "/dev/sr0/ovf-env.xml": disc, "/run/x": ""}
}

func TestAzureFaults(t *testing.T) {
	const key = "<ns1:Value>K\r\n</ns1:Value>"
	const fromDisc = `(?s)keys=\["K"\] .*"name": "admin".*service is down`
	runCases(t, map[string]sourceCase{
		"the service is down": {files: azureWithDisc(key), answers: answers{azureIMDS: {"503"}}, outage: true, want: fromDisc},
		"a proxy answers":     {files: azureWithDisc(key), answers: answers{azureIMDS: {"<html>"}}, want: fromDisc},
		"both have the key":   {files: azureWithDisc(key), answers: answers{azureIMDS: {`{"compute": {"publicKeys": [{"keyData": "K"}]}}`}}, want: `keys=\["K"\] `},
		"no disc or service":  {files: texts{"chassis_asset_tag": azureTag, "product_uuid": "a"}, answers: answers{azureIMDS: {"503"}}, want: "fails: .* gave no answer"},
	})
}

func TestWaagentGetsItsFile(t *testing.T) {
	p := newPlatform(t, azureWithDisc(""), answers{azureIMDS: {`{"compute": {"osProfile": {"adminUsername": "a&b", "computerName": "c"}}}`}})
	p.Second *= 100
	boot := func(last *Data, want string) *Data {
		t.Helper()
		data, err := p.Detect(t.Context(), "").Fetch(t.Context(), last)
		text, _ := os.ReadFile(p.path(agentCopy))
		if err != nil || !strings.Contains(string(text), want) {
			t.Fatalf("%v: the copy lacks %s: %s", err, want, text)
		}
		if info, err := os.Stat(p.path(agentCopy)); err != nil || info.Mode() != 0o600 {
			t.Fatal(err, info)
		}
		return data
	}
	first := boot(nil, "<ns1:UserPassword>REDACTED</ns1:UserPassword><ns1:SSH>")
	if err := os.RemoveAll(p.path("/dev/sr0")); err != nil {
		t.Fatal(err)
	}
	boot(first, "<ns1:UserName>admin<")
	boot(nil, "<wa:UserName>a&amp;b<")
}

func TestAzureKeyByFingerprint(t *testing.T) {
	dir := t.TempDir()
	openssl := func(arguments string) string {
		out, err := run(t.Context(), strings.Fields("openssl "+strings.ReplaceAll(arguments, "@", dir+"/"))...)
		if err != nil {
			t.Error(err)
		}
		return out
	}
	openssl("req -x509 -nodes -subj /CN=user -newkey rsa:2048 -keyout @key -out @user")
	openssl("pkcs12 -export -nokeys -in @user -out @bundle -password pass:")
	_, fingerprint, _ := strings.Cut(strings.ReplaceAll(openssl("x509 -in @user -noout -fingerprint -sha1"), ":", ""), "=")
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Query().Get("comp") {
		case "goalstate":
			_, _ = fmt.Fprint(w, `<GoalState><Container><RoleInstanceList><RoleInstance><InstanceId>i</InstanceId><Configuration>
				<Certificates>http://agent/machine?comp=certificates</Certificates></Configuration></RoleInstance></RoleInstanceList></Container></GoalState>`)
		case "certificates":
			transport, _ := base64.StdEncoding.DecodeString(r.Header.Get("X-Ms-Guest-Agent-Public-X509-Cert"))
			_ = os.WriteFile(dir+"/transport", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: transport}), 0o600)
			openssl("cms -encrypt -binary -des3 -in @bundle -outform DER -out @sealed @transport")
			sealed, _ := os.ReadFile(dir + "/sealed")
			_, _ = fmt.Fprintf(w, "<CertificateFile><Data>%s</Data></CertificateFile>", base64.StdEncoding.EncodeToString(sealed))
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer agent.Close()
	p := newPlatform(t, azureWithDisc("<ns1:Fingerprint>"+fingerprint+"</ns1:Fingerprint>"), nil)
	p.Second *= 100
	p.Address = func(string) string { return agent.URL }
	if got := p.summary(t, nil); !strings.Contains(got, `keys=["ssh-rsa AAAA`) {
		t.Error(got)
	}
}
