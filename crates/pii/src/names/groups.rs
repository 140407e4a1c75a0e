//! Nationalities, religions and political groups. The models have no label for them alone.

use std::{collections::HashSet, sync::LazyLock};

const GROUPS: &str = "afghan african albanian algerian american arab argentine argentinian armenian asian australian austrian \
    bangladeshi belarusian belgian bolivian bosnian brazilian british bulgarian canadian chilean chinese colombian croatian cuban \
    cypriot czech danish dane dutch egyptian english estonian ethiopian european filipino finnish finn french georgian german ghanaian \
    greek hispanic hungarian icelandic indian indonesian iranian iraqi irish israeli italian jamaican japanese jordanian kenyan korean \
    kurdish kurd latino latina latvian lebanese lithuanian malaysian mexican moroccan nigerian norwegian pakistani palestinian peruvian \
    polish portuguese romanian russian saudi scottish scot serbian slovak slovenian somali spanish spaniard swedish swede swiss syrian \
    taiwanese thai tunisian turkish turk ukrainian uruguayan venezuelan vietnamese welsh \
    anglican atheist baptist buddhist catholic christian evangelical hindu jewish jew lutheran methodist mormon muslim protestant shia \
    sikh sunni communist democrat republican socialist tory \
    español española españoles católico católica musulmán musulmana judío judía italiano italiana italiani cattolico cattolica musulmano \
    ebreo polak polka polacy katolik katoliczka muzułmanin żyd suomalainen suomalaiset luterilainen muslimi brasileiro brasileira \
    português portuguesa muçulmano judeu";

pub fn is_listed(word: &str) -> bool {
    static ALL: LazyLock<HashSet<&str>> = LazyLock::new(|| GROUPS.split(' ').collect());
    let word = word.to_lowercase();
    ALL.contains(&*word) || word.strip_suffix('s').is_some_and(|one| ALL.contains(one))
}

/// For a word that the model finds to be some other kind of name.
pub fn looks_like_one(word: &str) -> bool {
    ["ian", "ean", "can", "ish", "ese", "ist", "lander", "ani"]
        .iter()
        .any(|ending| word.trim_end_matches('s').ends_with(ending))
}
