"""ERA5's variables have two names: long in the Climate Data Store and the Zarr stores, short in its files."""

from collections.abc import Hashable

SHORT_NAMES = {
    "2m_temperature": "t2m",
    "2m_dewpoint_temperature": "d2m",
    "skin_temperature": "skt",
    "sea_surface_temperature": "sst",
    "10m_u_component_of_wind": "u10",
    "10m_v_component_of_wind": "v10",
    "100m_u_component_of_wind": "u100",
    "100m_v_component_of_wind": "v100",
    "mean_sea_level_pressure": "msl",
    "surface_pressure": "sp",
    "total_cloud_cover": "tcc",
    "total_column_water_vapour": "tcwv",
    "boundary_layer_height": "blh",
    "land_sea_mask": "lsm",
    "volumetric_soil_water_layer_1": "swvl1",
    # Accumulated. ERA5-Land's running totals are recognised by these short names.
    "total_precipitation": "tp",
    "snowfall": "sf",
    "snowmelt": "smlt",
    "runoff": "ro",
    "surface_runoff": "sro",
    "sub_surface_runoff": "ssro",
    "potential_evaporation": "pev",
    "surface_net_solar_radiation": "ssr",
    "surface_net_thermal_radiation": "str",
    "surface_solar_radiation_downwards": "ssrd",
    "surface_thermal_radiation_downwards": "strd",
    "surface_latent_heat_flux": "slhf",
    "surface_sensible_heat_flux": "sshf",
    # On pressure levels.
    "temperature": "t",
    "geopotential": "z",
    "specific_humidity": "q",
    "relative_humidity": "r",
    "u_component_of_wind": "u",
    "v_component_of_wind": "v",
    "vorticity": "vo",
}
_GRIB_NAMES = {"2t": "t2m", "2d": "d2m", "10u": "u10", "10v": "v10"}
_LONG_NAMES = {short: long for long, short in SHORT_NAMES.items()}


def short_name(name: Hashable) -> str:
    """The name in ERA5's files, if it is a known variable, and else the name in lower case."""
    name = str(name).lower()
    return SHORT_NAMES.get(name) or _GRIB_NAMES.get(name, name)


def long_name(name: Hashable) -> str:
    """The name in the Climate Data Store, likewise."""
    return _LONG_NAMES.get(short_name(name), short_name(name))
