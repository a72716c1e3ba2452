package datasource

import (
	"context"

	"trueup/internal/compat/yaml11"
)

// none is the source whose data is all in the image's settings. Its instance id never changes.
func (m *Machine) none() *Source {
	return &Source{Fetch: func(context.Context, *Data) (*Data, error) {
		settings := m.setting("None")
		metadata := settings.Get("metadata")
		if !metadata.Is(yaml11.Map) {
			metadata = &yaml11.Node{Kind: yaml11.Map}
		}
		data := fromMetadata(&files{}, "none", metadata)
		data.InstanceID = "iid-datasource-none"
		data.UserData = []byte(settings.Get("userdata_raw").Str())
		return data, nil
	}}
}
