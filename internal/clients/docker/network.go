package docker

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/containernetworking/cni/libcni"

	"trueup/internal/clients/cri"
)

// Network is where a dockershim finds its CNI plugins, their configuration and what they answered.
type Network struct {
	BinDirs           []string
	ConfDir, CacheDir string
}

// free has the plugins take back a sandbox's address and ports, which Docker knows nothing of.
func (n Network) free(ctx context.Context, s cri.Sandbox, pid int) error {
	plugins := libcni.NewCNIConfigWithCacheDir(n.BinDirs, n.CacheDir, nil)
	attachments, err := plugins.GetCachedAttachments(s.ID)
	if err != nil {
		return err
	}
	if len(attachments) == 0 { // an old shim keeps no record, and used the first configuration
		config, err := n.firstConfig()
		if err != nil || config == nil {
			return err
		}
		args := [][2]string{
			{"IgnoreUnknown", "1"}, {"K8S_POD_NAMESPACE", s.Namespace}, {"K8S_POD_NAME", s.Name}, {"K8S_POD_INFRA_CONTAINER_ID", s.ID},
		}
		attachments = []*libcni.NetworkAttachment{{IfName: "eth0", Config: config, CniArgs: args}}
	}
	for _, a := range attachments {
		if err := detach(ctx, plugins, a, s.ID, pid); err != nil {
			return fmt.Errorf("free its network: %w", err)
		}
	}
	return nil
}

// detach undoes one attachment. pid is that of the sandbox's process, or 0 if that has ended.
func detach(ctx context.Context, plugins *libcni.CNIConfig, a *libcni.NetworkAttachment, id string, pid int) error {
	config, err := asList(a.Config)
	if err != nil {
		return err
	}
	settings := &libcni.RuntimeConf{ContainerID: id, IfName: a.IfName, Args: a.CniArgs, CapabilityArgs: a.CapabilityArgs}
	if pid != 0 {
		settings.NetNS = fmt.Sprintf("/proc/%d/ns/net", pid)
	}
	return plugins.DelNetworkList(ctx, config, settings)
}

// firstConfig returns the configuration whose file sorts first, or nil if there is none.
func (n Network) firstConfig() ([]byte, error) {
	files, err := libcni.ConfFiles(n.ConfDir, []string{".conf", ".conflist", ".json"})
	if err != nil || len(files) == 0 {
		return nil, err
	}
	return os.ReadFile(slices.Min(files))
}

// asList reads the configuration of a list of plugins, or of one.
func asList(data []byte) (*libcni.NetworkConfigList, error) {
	if list, err := libcni.NetworkConfFromBytes(data); err == nil && len(list.Plugins) > 0 {
		return list, nil
	}
	single, err := libcni.NetworkPluginConfFromBytes(data)
	if err != nil {
		return nil, err
	}
	return libcni.ConfListFromConf(single) //nolint:staticcheck // nothing newer wraps a lone plugin
}
