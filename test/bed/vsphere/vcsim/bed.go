package main

// What the test bed sets and sees, past the API.

import (
	"fmt"
	"sort"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

const gib = 1 << 30

type Settings struct {
	Denied     []string
	HoldClones bool
	FreeGiB    int64
}

// What VMware Tools reports.
type Guest struct {
	Tools     bool
	Addresses []string
}

type Orders struct {
	Settings *Settings
	Guests   map[string]Guest
	// VMs to attach a persistent volume to.
	AttachVolume []string
	// VMs whose datastore is to be lost, or to come back.
	ToggleLost []string
}

type VM struct {
	ID       string            `json:"id"`
	Name     string            `json:"name"`
	UUID     string            `json:"uuid"`
	On       bool              `json:"on"`
	Template bool              `json:"template"`
	Cloning  bool              `json:"cloning"`
	VApp     bool              `json:"vApp"`
	Linked   bool              `json:"linked"`
	CPUs     int32             `json:"cpus"`
	Cores    int32             `json:"coresPerSocket"`
	Memory   int32             `json:"memoryMiB"`
	Disks    []int64           `json:"disksGiB"`
	Files    string            `json:"files"`
	Folder   string            `json:"folder"`
	Host     string            `json:"host"`
	Pool     string            `json:"pool"`
	Macs     []string          `json:"macs"`
	Networks []string          `json:"networks"`
	Extra    map[string]string `json:"extraConfig"`
}

type State struct {
	VMs              []VM     `json:"vms"`
	Rules            []string `json:"rules"`
	DestroyedVolumes []string `json:"destroyedVolumes"`
}

var (
	settings = Settings{FreeGiB: 4000}
	lost     = map[string]*types.VirtualMachineConfigInfo{}
)

func pathOf(ref *reference) string {
	if ref == nil {
		return ""
	}
	entity := simulator.Map.Get(*ref).(mo.Entity).Entity()
	if entity.Parent == nil {
		return ""
	}
	return pathOf(entity.Parent) + "/" + entity.Name
}

func named(kind string, name string) mo.Entity {
	for _, each := range simulator.Map.All(kind) {
		if each.Entity().Name == name {
			return each
		}
	}
	panic(name)
}

// Makes the model's VMs like a cloud image, and the first a template with a snapshot. Only the first cluster has DRS.
func furnish() {
	for _, each := range simulator.Map.All("VirtualMachine") {
		vm := each.(*simulator.VirtualMachine)
		disk := disksOf(vm)[0]
		disk.CapacityInKB, disk.CapacityInBytes = 25*gib/1024, 25*gib
		vm.Config.VAppConfig = &types.VmConfigInfo{}
		vm.Summary.Storage.Committed = 3 * gib
	}
	named("VirtualMachine", "DC0_C1_RP0_VM0").Entity().Name = "plain-vm"
	template := named("VirtualMachine", "DC0_C0_RP0_VM0").(*simulator.VirtualMachine)
	template.Name = "cloud-image"
	template.CreateSnapshotTask(&types.CreateSnapshot_Task{Name: "base"})
	template.MarkAsTemplate(&types.MarkAsTemplate{})
	pod := named("StoragePod", "DC0_POD0").(*simulator.StoragePod)
	pod.ChildEntity = []reference{named("Datastore", "LocalDS_1").Reference(), named("Datastore", "LocalDS_2").Reference()}
	for _, each := range simulator.Map.All("ClusterComputeResource") {
		cluster := each.(*simulator.ClusterComputeResource)
		config := cluster.ConfigurationEx.(*types.ClusterConfigInfoEx)
		config.DrsConfig.Enabled = types.NewBool(cluster.Name == "DC0_C0")
		config.Group = append(config.Group, &types.ClusterVmGroup{ClusterGroupInfo: types.ClusterGroupInfo{Name: "licensed"}})
		folder := named("Datacenter", "DC0").(*simulator.Datacenter).NetworkFolder
		cluster.Network = simulator.Map.Get(folder).(*simulator.Folder).ChildEntity
	}
}

func volumesOf(vm *simulator.VirtualMachine) (ids []string) {
	for _, disk := range disksOf(vm) {
		if disk.VDiskId != nil {
			ids = append(ids, disk.VDiskId.Id)
		}
	}
	return ids
}

func cardsOf(vm *simulator.VirtualMachine) (cards []*types.VirtualEthernetCard) {
	for _, device := range object.VirtualDeviceList(vm.Config.Hardware.Device).SelectByType((*types.VirtualEthernetCard)(nil)) {
		cards = append(cards, device.(types.BaseVirtualEthernetCard).GetVirtualEthernetCard())
	}
	return cards
}

func report(vm *simulator.VirtualMachine, guest Guest) {
	vm.Guest.ToolsRunningStatus, vm.Guest.IpAddress, vm.Guest.Net = "guestToolsNotRunning", "", nil
	if !guest.Tools {
		return
	}
	card := cardsOf(vm)[0]
	vm.Guest.ToolsRunningStatus = "guestToolsRunning"
	// Tools also lists the interfaces of the pod network, and link-local addresses.
	vm.Guest.Net = []types.GuestNicInfo{
		{DeviceConfigId: -1, IpAddress: []string{"10.244.0.1"}},
		{DeviceConfigId: card.Key, MacAddress: card.MacAddress, IpAddress: append([]string{"fe80::1"}, guest.Addresses...)},
	}
	for _, address := range guest.Addresses {
		vm.Guest.IpAddress = address
	}
}

func describe(vm *simulator.VirtualMachine) VM {
	config := vm.Config
	seen := VM{
		ID: vm.Self.Value, Name: vm.Name, UUID: config.Uuid, On: vm.Runtime.PowerState == "poweredOn", Template: config.Template,
		Cloning: cloning[vm.Self] != nil, VApp: config.VAppConfig != nil, Files: config.Files.VmPathName,
		CPUs: config.Hardware.NumCPU, Cores: config.Hardware.NumCoresPerSocket, Memory: config.Hardware.MemoryMB,
		Folder: pathOf(vm.Parent), Pool: pathOf(vm.ResourcePool), Host: pathOf(vm.Runtime.Host), Extra: map[string]string{},
	}
	for _, disk := range disksOf(vm) {
		seen.Disks = append(seen.Disks, disk.CapacityInKB*1024/gib)
		seen.Linked = seen.Linked || backingOf(disk).Parent != nil
	}
	for _, card := range cardsOf(vm) {
		seen.Macs = append(seen.Macs, card.MacAddress)
		switch backing := card.Backing.(type) {
		case *types.VirtualEthernetCardNetworkBackingInfo:
			seen.Networks = append(seen.Networks, backing.DeviceName)
		case *types.VirtualEthernetCardDistributedVirtualPortBackingInfo:
			group := reference{Type: "DistributedVirtualPortgroup", Value: backing.Port.PortgroupKey}
			seen.Networks = append(seen.Networks, simulator.Map.Get(group).(*simulator.DistributedVirtualPortgroup).Name)
		case *types.VirtualEthernetCardOpaqueNetworkBackingInfo:
			seen.Networks = append(seen.Networks, backing.OpaqueNetworkType)
		}
	}
	for _, option := range config.ExtraConfig {
		seen.Extra[option.GetOptionValue().Key] = fmt.Sprint(option.GetOptionValue().Value)
	}
	return seen
}

func namesOf(vms []reference) (names []string) {
	for _, vm := range vms {
		names = append(names, simulator.Map.Get(vm).(mo.Entity).Entity().Name)
	}
	sort.Strings(names)
	return names
}

func obey(orders Orders) State {
	if orders.Settings != nil {
		settings = *orders.Settings
	}
	for ref, finish := range cloning {
		if !settings.HoldClones {
			finish()
			delete(cloning, ref)
		}
	}
	for _, each := range simulator.Map.All("Datastore") {
		store := each.(*simulator.Datastore)
		store.Summary.Capacity, store.Summary.FreeSpace = 4000*gib, settings.FreeGiB*gib
	}
	for _, name := range orders.AttachVolume {
		vm := named("VirtualMachine", name).(*simulator.VirtualMachine)
		devices := object.VirtualDeviceList(vm.Config.Hardware.Device)
		controller, _ := devices.FindSCSIController("")
		disk := devices.CreateDisk(controller, vm.Datastore[0], "[LocalDS_0] fcd/"+name+".vmdk")
		disk.Key, disk.CapacityInKB, disk.VDiskId = 2099, gib/1024, &types.ID{Id: "volume-of-" + name}
		vm.Config.Hardware.Device = append(devices, disk)
	}
	for _, name := range orders.ToggleLost {
		vm := named("VirtualMachine", name).(*simulator.VirtualMachine)
		if lost[name] == nil {
			lost[name] = &types.VirtualMachineConfigInfo{}
		}
		vm.Config, lost[name] = lost[name], vm.Config
	}
	state := State{Rules: []string{}, DestroyedVolumes: destroyedVolumes}
	for _, each := range simulator.Map.All("VirtualMachine") {
		vm := each.(*simulator.VirtualMachine)
		if guest, given := orders.Guests[vm.Self.Value]; given {
			report(vm, guest)
		}
		state.VMs = append(state.VMs, describe(vm))
	}
	for _, each := range simulator.Map.All("ClusterComputeResource") {
		config := each.(*simulator.ClusterComputeResource).ConfigurationEx.(*types.ClusterConfigInfoEx)
		for _, group := range config.Group {
			state.Rules = append(state.Rules, fmt.Sprint(each.Entity().Name, " group ", namesOf(group.(*types.ClusterVmGroup).Vm)))
		}
		for _, rule := range config.Rule {
			state.Rules = append(state.Rules, fmt.Sprint(each.Entity().Name, " apart ", namesOf(rule.(*types.ClusterAntiAffinityRuleSpec).Vm)))
		}
	}
	sort.Strings(state.Rules)
	return state
}
