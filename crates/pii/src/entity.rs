//! The catalogue: what can be found, and in which languages.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Language {
    #[default]
    English,
    Spanish,
    Italian,
    Polish,
    Finnish,
    Portuguese,
}

impl Language {
    pub const ALL: [Self; 6] =
        [Self::English, Self::Spanish, Self::Italian, Self::Polish, Self::Finnish, Self::Portuguese];

    pub fn code(self) -> &'static str {
        ["en", "es", "it", "pl", "fi", "pt"][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["English", "Spanish", "Italian", "Polish", "Finnish", "Portuguese"][self as usize]
    }

    pub fn from_code(code: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|language| language.code() == code)
    }
}

macro_rules! entities {
    ($($variant:ident $id:literal $label:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Entity { $($variant,)+ }

        impl Entity {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn id(self) -> &'static str {
                [$($id),+][self as usize]
            }

            pub fn label(self) -> &'static str {
                [$($label),+][self as usize]
            }
        }
    };
}

entities! {
    Person "PERSON" "Person name",
    Location "LOCATION" "Location",
    Nrp "NRP" "Nationality, religious or political group",
    DateTime "DATE_TIME" "Date or time",
    EmailAddress "EMAIL_ADDRESS" "Email address",
    PhoneNumber "PHONE_NUMBER" "Phone number",
    CreditCard "CREDIT_CARD" "Credit card number",
    IpAddress "IP_ADDRESS" "IP address",
    Url "URL" "URL",
    IbanCode "IBAN_CODE" "International Bank Account Number",
    Crypto "CRYPTO" "Cryptocurrency wallet address",
    MedicalLicense "MEDICAL_LICENSE" "Medical license number",
    Vin "VIN" "Vehicle Identification Number",
    UsSsn "US_SSN" "US Social Security Number",
    UsPassport "US_PASSPORT" "US passport number",
    UsDriverLicense "US_DRIVER_LICENSE" "US driver license",
    UsBankNumber "US_BANK_NUMBER" "US bank account number",
    UsItin "US_ITIN" "US Individual Taxpayer Identification Number",
    UkNhs "UK_NHS" "UK NHS number",
    UkNino "UK_NINO" "UK National Insurance Number",
    EsNif "ES_NIF" "Spanish NIF number",
    EsNie "ES_NIE" "Spanish NIE number",
    ItFiscalCode "IT_FISCAL_CODE" "Italian fiscal code",
    ItDriverLicense "IT_DRIVER_LICENSE" "Italian driver license",
    ItVatCode "IT_VAT_CODE" "Italian VAT code",
    ItPassport "IT_PASSPORT" "Italian passport",
    ItIdentityCard "IT_IDENTITY_CARD" "Italian identity card",
    PlPesel "PL_PESEL" "Polish PESEL number",
    SgNricFin "SG_NRIC_FIN" "Singapore NRIC/FIN",
    SgUen "SG_UEN" "Singapore Unique Entity Number",
    AuAbn "AU_ABN" "Australian Business Number",
    AuAcn "AU_ACN" "Australian Company Number",
    AuTfn "AU_TFN" "Australian Tax File Number",
    AuMedicare "AU_MEDICARE" "Australian Medicare number",
    InPan "IN_PAN" "Indian Permanent Account Number",
    InAadhaar "IN_AADHAAR" "Indian Aadhaar number",
    InVehicleRegistration "IN_VEHICLE_REGISTRATION" "Indian vehicle registration",
    InVoter "IN_VOTER" "Indian voter ID",
    InPassport "IN_PASSPORT" "Indian passport",
    FiPersonalIdentityCode "FI_PERSONAL_IDENTITY_CODE" "Finnish Personal Identity Code",
    BrCpf "BR_CPF" "Brazilian CPF number",
    BrCnpj "BR_CNPJ" "Brazilian CNPJ number",
    Organization "ORGANIZATION" "Organization",
    MacAddress "MAC_ADDRESS" "MAC address",
}

impl Entity {
    pub fn from_id(id: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|entity| entity.id() == id)
    }

    /// The others are found only for Presidio's clients, which expect them.
    pub fn is_catalogued(self) -> bool {
        !matches!(self, Self::Organization | Self::MacAddress)
    }

    fn country(self) -> Option<&'static str> {
        self.id().split_once('_').map(|(prefix, _)| prefix).filter(|&prefix| prefix.len() == 2 && prefix != "IP")
    }

    pub fn group(self) -> &'static str {
        match self.country() {
            None => "Common",
            Some("US") => "United States",
            Some("UK") => "United Kingdom",
            Some(_) => "Other regions",
        }
    }

    pub fn is_in(self, language: Language) -> bool {
        match self.country() {
            None => true,
            Some("BR") => language == Language::Portuguese,
            Some(country @ ("ES" | "IT" | "PL" | "FI")) => country.eq_ignore_ascii_case(language.code()),
            Some(_) => language == Language::English,
        }
    }

    pub fn needs_model(self) -> bool {
        matches!(self, Self::Person | Self::Location | Self::Nrp | Self::Organization)
    }

    /// Presidio finds dates with its model too, so Studio counts them among these.
    pub fn is_model_type(self) -> bool {
        self.needs_model() || self == Self::DateTime
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Entities(u64);

const _: () = assert!(Entity::ALL.len() <= u64::BITS as usize);

impl Entities {
    pub fn has(self, entity: Entity) -> bool {
        self.0 >> entity as u64 & 1 == 1
    }
}

impl FromIterator<Entity> for Entities {
    fn from_iter<T: IntoIterator<Item = Entity>>(entities: T) -> Self {
        Self(entities.into_iter().fold(0, |bits, entity| bits | 1 << entity as u64))
    }
}
